/* Holds the words and the code of every fix. Within one framework, a strategy's rows go from the
 * most particular situation to the most general.
 *
 * Python code must run as it stands once its variables exist; tests/python/test_fixes.py runs it. A
 * line of code has at most 86 characters, so that the report fits in 100 columns. */
#include "advise/fixes.h"

#define FOR(id, where) .strategy = &il_##id##_strategy, .framework = IL_##where

#define KEEP_ARGUMENTS                                                                             \
    " Keep the loader's other arguments, such as shuffle, sampler and collate_fn."

const il_fix_row il_fix_table[] = {
    {FOR(pageable, PLAIN_CUDA), .facts = IL_FACT_STAGED,
     .assumption = "Several CPU cores are free to stage the data.",
     .fix = "Stage the copies on several threads, through a small pinned buffer.",
     .code =
         "on each thread: memcpy(slot, from + at, n);  cudaMemcpyAsync(to + at, slot, n, ...);"},
    {FOR(pageable, PLAIN_CUDA),
     .fix = "Pin buffers that are reused, and stage the others through a pinned one.",
     .code = "cudaMallocHost(&host, bytes);   // once; or cudaHostRegister(host, bytes, 0)",
     .with_interlace =
         "il_copy(gpu, to, from, bytes, NULL);   // any memory, near the bus's speed"},
    {FOR(pageable, PYTORCH), .facts = IL_FACT_WEIGHTS,
     .assumption = "These copies load a model, and several CPU cores are free to stage the data.",
     .fix = "Load the weights with Interlace's package, which keeps the bus full across tensors. "
            "Create the model under torch.device(\"cuda\") first.",
     .code = "import interlace\n"
             "interlace.load(path, into=model)   # a safetensors file, or a folder of shards",
     .with_interlace =
         "state = interlace.load(path, framework=\"torch\", device=\"cuda\")   # as a state dict\n"
         "state = interlace.to_device(torch.load(pickled, mmap=True), device=\"cuda\")   # a .pt\n"
         "interlace.to_device(model, device=\"cuda\")   # for model.to(\"cuda\")"},
    {FOR(pageable, PYTORCH), .facts = IL_FACT_BATCHES,
     .assumption =
         "The batches come from a DataLoader, and its one thread for pinning keeps up with them.",
     .fix = "Let the loader pin its batches. It needs workers to do that in the "
            "background." KEEP_ARGUMENTS,
     .code = "loader = DataLoader(dataset, batch_size, num_workers=8, pin_memory=True)\n"
             "x = x.to(\"cuda\", non_blocking=True)"},
    {FOR(pageable, PYTORCH), .facts = IL_FACT_STAGED,
     .fix = "Start the program with interlace run, which needs no change to it, or copy with "
            "Interlace's package.",
     .code = "import interlace\n"
             "x = interlace.to_device(host, framework=\"torch\")   # for host.to(\"cuda\")\n"
             "host = torch.from_numpy(interlace.to_host(x))   # for x.cpu()"},
    {FOR(pageable, PYTORCH),
     .fix = "Keep one pinned tensor, and copy through that. For a DataLoader, set pin_memory=True.",
     .code =
         "pinned = torch.empty(shape, dtype=dtype, pin_memory=True)   # once; fill it in place\n"
         "x = pinned.to(\"cuda\")   # or pinned.copy_(x) to download"},
    {FOR(pageable, CUPY), .facts = IL_FACT_STAGED,
     .fix = "Start the program with interlace run, which needs no change to it, or copy with "
            "Interlace's package.",
     .code = "import interlace\n"
             "array = interlace.to_host(x)   # for x.get() and cupy.asnumpy(x)\n"
             "x = interlace.to_device(array, framework=\"cupy\")   # for cupy.asarray(array)"},
    {FOR(pageable, CUPY), .fix = "Keep one pinned array, and copy through that.",
     .code = "import cupyx\n"
             "pinned = cupyx.empty_pinned(x.shape, x.dtype)   # once\n"
             "x.get(out=pinned)   # or x.set(pinned) to upload"},
    {FOR(pageable, JAX), .assumption = "Several CPU cores are free to stage the data.",
     .fix = "Start the program with interlace run, which needs no change to it, or copy with "
            "Interlace's package.",
     .code = "import interlace\n"
             "x = interlace.to_device(array, framework=\"jax\")   # for jax.device_put(array)\n"
             "array = interlace.to_host(x)   # for numpy.asarray(x)"},

    {FOR(converting_download, PLAIN_CUDA),
     .fix = "Convert on the GPU, and download into a contiguous pinned tensor of the same type."},
    {FOR(converting_download, PYTORCH),
     .code = "pinned.copy_(x.to(pinned.dtype), non_blocking=True)   # synchronise before use"},

    {FOR(managed_faults, PLAIN_CUDA),
     .fix = "Prefetch that range to the GPU, after the host's last write and before the launch.",
     .code = "cudaMemPrefetchAsync(p, bytes, {cudaMemLocationTypeDevice, gpu}, 0, stream);\n"
             "// before CUDA 13: cudaMemPrefetchAsync(p, bytes, gpu, stream)"},
    {FOR(managed_faults, CUPY),
     .code = "stream = cupy.cuda.get_current_stream()\n"
             "cupy.cuda.runtime.memPrefetchAsync(x.data.ptr, x.nbytes, x.device.id, stream.ptr)"},

    {FOR(serial_copies, PLAIN_CUDA), .facts = IL_FACT_UNSPLIT,
     .assumption = "A round's input is pinned, and does not depend on the round before. The GPU "
                   "has room for two inputs.",
     .fix = "Copy the next round's input on a side stream, into a second buffer.",
     .code = "cudaMemcpyAsync(in[(i + 1) % 2], ..., side);  cudaEventRecord(ready, side);\n"
             "kernels<<<..., s>>>(in[i % 2]);  cudaStreamWaitEvent(s, ready);   // and side for s"},
    {FOR(serial_copies, PLAIN_CUDA),
     .fix = "Cut the data into chunks, and give them to the streams in turn.",
     .code =
         "for each chunk c, on stream s = streams[c % n]:\n"
         "    cudaMemcpyAsync(in + c, ..., s);  kernel<<<..., s>>>(c);  cudaMemcpyAsync(..., s);",
     .with_interlace =
         "il_pipeline_create(gpu, launch_chunk, NULL, NULL, &p);  il_pipeline_add(p, ...);\n"
         "il_pipeline_run(p, count);   // plans the chunks, and takes pageable memory too"},
    {FOR(serial_copies, PYTORCH), .facts = IL_FACT_UNSPLIT,
     .assumption = "A round's input is pinned, and does not depend on the round before. The GPU "
                   "has room for two inputs.",
     .fix = "Copy the next round's input on a side stream.",
     .code =
         "side = torch.cuda.Stream()   # once\n"
         "with torch.cuda.stream(side):\n"
         "    ahead = next_batch.to(\"cuda\", non_blocking=True)   # next_batch must be pinned\n"
         "step(x)\n"
         "torch.cuda.current_stream().wait_stream(side)\n"
         "ahead.record_stream(torch.cuda.current_stream())\n"
         "x = ahead"},
    {FOR(serial_copies, PYTORCH),
     .assumption = "The work on one part of the first axis is independent of the other parts.",
     .fix =
         "Give the work to Interlace's package, which copies some chunks while it computes others.",
     .code = "import interlace\n"
             "result = interlace.pipeline(step, array, framework=\"torch\")   # NumPy in and out"},
    {FOR(serial_copies, CUPY), .facts = IL_FACT_UNSPLIT,
     .assumption = "A round's input is pinned, and does not depend on the round before. The GPU "
                   "has room for two inputs.",
     .fix = "Copy the next round's input on a side stream.",
     .code = "side = cupy.cuda.Stream(non_blocking=True)   # once\n"
             "ahead.set(next_pinned, stream=side)   # an array from cupyx.empty_pinned\n"
             "step(x)\n"
             "cupy.cuda.Device().synchronize()\n"
             "x, ahead = ahead, x"},
    {FOR(serial_copies, CUPY),
     .assumption = "The work on one part of the first axis is independent of the other parts.",
     .fix =
         "Give the work to Interlace's package, which copies some chunks while it computes others.",
     .code = "import interlace\n"
             "result = interlace.pipeline(step, array, framework=\"cupy\")   # NumPy in and out"},
    {FOR(serial_copies, JAX),
     .assumption =
         "A round's input does not depend on the round before. The GPU has room for two inputs.",
     .fix = "Start the next input's upload before you read this round's result.",
     .code = "y = step(x)   # this only queues the work\n"
             "x = jax.device_put(next_batch)\n"
             "result = jax.device_get(y)"},

    {FOR(small_copies, PLAIN_CUDA), .fix = "Pack the pieces into one pinned buffer, and copy that.",
     .code = "for each piece: memcpy(pinned + offset[i], piece[i], bytes[i]);\n"
             "cudaMemcpyAsync(on_gpu, pinned, total, cudaMemcpyHostToDevice, stream);",
     .with_interlace =
         "il_queue_push(queue, pieces, count, ...);   // or stream them to a running kernel"},
    {FOR(small_copies, PYTORCH), .fix = "Join the pieces, and copy them together.",
     .code = "x = torch.stack(pieces).to(\"cuda\")\n"
             "values = x.tolist()   # not .item() for each"},
    {FOR(small_copies, CUPY), .fix = "Join the pieces, and copy them together.",
     .code = "import numpy\n"
             "x = cupy.asarray(numpy.stack(pieces))\n"
             "values = x.get()   # not float(x[i]) for each"},
    {FOR(small_copies, JAX), .fix = "Join the pieces, and copy them together.",
     .code = "import numpy\n"
             "x = jax.device_put(numpy.stack(pieces))\n"
             "values = jax.device_get(x)   # not float(x[i]) for each"},

    {FOR(small_behind_bulk, PLAIN_CUDA),
     .fix = "Queue the small copy first, or let the kernel reach that data in mapped memory.",
     .code = "cudaHostAlloc(&small, bytes, cudaHostAllocMapped);  kernel<<<..., s>>>(small);",
     .with_interlace = "il_queue_push(queue, items, count, ...);   // needs no copy engine"},
    {FOR(small_behind_bulk, PYTORCH), .fix = "Queue the small copy first.",
     .code = "labels = labels.to(\"cuda\", non_blocking=True)   # before the next batch's copy"},
    {FOR(small_behind_bulk, CUPY), .fix = "Queue the small copy first.",
     .code = "labels = cupy.asarray(labels)   # before the large copy"},
    {FOR(small_behind_bulk, JAX), .fix = "Queue the small copy first.",
     .code = "labels = jax.device_put(labels)   # before the large copy"},

    {FOR(default_stream, PLAIN_CUDA), .fix = "Name a stream in every launch, copy and memset.",
     .code = "kernel<<<grid, block, 0, stream>>>(...);  cudaMemsetAsync(p, 0, bytes, stream);\n"
             "// for threads: nvcc --default-stream per-thread",
     .with_interlace =
         "il_batch_add(batch, NULL, &job);   // a job for each piece; it picks the streams"},
    {FOR(default_stream, PYTORCH), .fix = "Give that work a stream of its own.",
     .code = "stream = torch.cuda.Stream()   # once, on each thread\n"
             "stream.wait_stream(torch.cuda.current_stream())\n"
             "with torch.cuda.stream(stream):\n"
             "    step(x)"},
    {FOR(default_stream, CUPY), .fix = "Give that work a stream of its own.",
     .code = "stream = cupy.cuda.Stream(non_blocking=True)   # once, on each thread\n"
             "stream.wait_event(cupy.cuda.get_current_stream().record())\n"
             "with stream:\n"
             "    step(x)"},

    {FOR(blocking_sync, PLAIN_CUDA), .facts = IL_FACT_AFTER_UPLOADS,
     .assumption = "The host leaves an upload's source unchanged until the copy has run.",
     .fix = "Queue the uploads on the kernels' stream, and do not wait for them. Pass a few values "
            "as a kernel's arguments.",
     .code = "cudaMemcpyAsync(on_gpu, host, bytes, cudaMemcpyHostToDevice, s);   // and no wait\n"
             "kernel<<<grid, block, 0, s>>>(on_gpu);",
     .with_interlace = ""},
    {FOR(blocking_sync, PYTORCH), .facts = IL_FACT_AFTER_UPLOADS,
     .fix = "Upload without waiting, and create constants once or on the GPU. A plain .to() waits "
            "for all the work that is queued before it.",
     .code =
         "x = host.to(\"cuda\", non_blocking=True)\n"
         "scale = torch.full((), 0.5, device=\"cuda\")   # not torch.tensor(0.5, device=\"cuda\")"},
    {FOR(blocking_sync, CUPY), .facts = IL_FACT_AFTER_UPLOADS,
     .fix = "Upload on the current stream, and do not wait for it.",
     .code = "x.set(array, stream=cupy.cuda.get_current_stream())   # and no synchronize()"},
    {FOR(blocking_sync, JAX), .facts = IL_FACT_AFTER_UPLOADS,
     .fix = "Do not wait for an upload. The work that needs it waits on the GPU.",
     .code = "x = jax.device_put(array)   # and no block_until_ready()"},
    {FOR(blocking_sync, TENSORFLOW), .facts = IL_FACT_AFTER_UPLOADS,
     .fix = "Let tf.data upload the batches ahead of time, and create constants once.",
     .code = "dataset = dataset.apply(tf.data.experimental.prefetch_to_device(\"/gpu:0\"))"},
    {FOR(blocking_sync, PLAIN_CUDA),
     .fix = "Queue the next round first, and read each result from pinned memory one round later.",
     .code = "step<<<..., s>>>(result);  cudaMemcpyAsync(pinned + i, result, ..., s);\n"
             "cudaEventRecord(done[i % 2], s);\n"
             "cudaEventSynchronize(done[(i + 1) % 2]);  use(pinned[i - 1]);   // one round behind",
     .with_interlace =
         "il::raise(signal, i + 1) in the kernel;  il_signal_wait(signal, i, ...) on the host"},
    {FOR(blocking_sync, PYTORCH), .facts = IL_FACT_GENERATES,
     .fix = "In a loop of your own, look for the end only every few tokens. generate() looks after "
            "each one, so give it several prompts at once.",
     .code = "done = position % 16 == 0 and bool(finished.all())"},
    {FOR(blocking_sync, PYTORCH),
     .fix = "Keep results on the GPU, and read them only every so many steps.",
     .code = "total += loss.detach()   # not loss.item(), float(loss), print(loss) or \"if loss\"\n"
             "x = x.to(\"cuda\", non_blocking=True)   # a plain .to() waits too"},
    {FOR(blocking_sync, CUPY),
     .fix = "Keep results on the GPU, and read them only every so many steps.",
     .code = "total += error   # not float(error), error.get(), print(error) or \"if error\""},
    {FOR(blocking_sync, JAX),
     .fix = "Keep results on the GPU, and read them only every so many steps.",
     .code = "losses.append(loss)   # not float(loss) or loss.block_until_ready()\n"
             "values = jax.device_get(losses)   # after the loop"},
    {FOR(blocking_sync, TENSORFLOW),
     .fix = "Keep results on the GPU, and read them only every so many steps.",
     .code = "total += loss   # not loss.numpy(), float(loss), print(loss) or \"if loss\""},

    {FOR(alloc_in_loop, PLAIN_CUDA),
     .fix = "Allocate once, before the loop, or draw on a stream's pool.",
     .code = "cudaMallocAsync(&p, bytes, stream);  ...  cudaFreeAsync(p, stream);\n"
             "// with cudaMemPoolAttrReleaseThreshold raised, so that the pool keeps its memory",
     .with_interlace =
         "il_pipeline_run(p, count);   // keeps its buffers from one run to the next"},
    {FOR(alloc_in_loop, PYTORCH),
     .fix = "Remove torch.cuda.empty_cache() from the loop. If there is none, the allocator is "
            "short of memory, and segments that grow fragment it less.",
     .code =
         "import os\n"
         "os.environ[\"PYTORCH_CUDA_ALLOC_CONF\"] = \"expandable_segments:True\"   # at the top"},
    {FOR(alloc_in_loop, CUPY),
     .fix = "Remove free_all_blocks() from the loop, and leave the memory pools switched on.",
     .code = "cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)\n"
             "cupy.cuda.set_pinned_memory_allocator(cupy.get_default_pinned_memory_pool().malloc)"},
    {FOR(alloc_in_loop, JAX), .fix = "Use JAX's own allocator, which keeps its memory.",
     .code = "import os\n"
             "os.environ.pop(\"XLA_PYTHON_CLIENT_ALLOCATOR\", None)   # before JAX uses the GPU"},

    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_SENT_BACK | IL_FACT_MAYBE_WRITTEN,
     .assumption = "No kernel in between writes the GPU's copy, which the trace cannot show. The "
                   "host's is unchanged (only samples were compared), and the GPU has room.",
     .fix = "Keep the data on the GPU. If a kernel writes it, restore it from a second copy there.",
     .code = "cudaMemcpy(kept, on_gpu, bytes, cudaMemcpyDeviceToDevice);   // at the download\n"
             "cudaMemcpy(on_gpu, kept, bytes, cudaMemcpyDeviceToDevice);   // for each upload"},
    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_SENT_BACK | IL_FACT_DISPLACED,
     .assumption =
         "The host does not change the data (only samples were compared), and the GPU has room.",
     .fix = "Keep the data on the GPU. In place of the upload, copy it from device to device, "
            "before its old buffer is freed or reused.",
     .code = "cudaMemcpy(to, old, bytes, cudaMemcpyDeviceToDevice);   // before cudaFree(old)"},
    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_SENT_BACK,
     .assumption = "The host does not change the data (only samples were compared).",
     .fix = "Keep the data on the GPU, and leave out the upload.",
     .code = "cudaMemcpy(host, on_gpu, bytes, cudaMemcpyDeviceToHost);   // if the host reads it",
     .with_interlace = ""},
    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_DISPLACED,
     .fix = "Upload it once, into a buffer of its own that is never freed, and copy from there.",
     .code = "cudaMemcpy(kept, table, bytes, cudaMemcpyHostToDevice);    // once\n"
             "cudaMemcpy(used, kept, bytes, cudaMemcpyDeviceToDevice);   // for each upload"},
    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_MAYBE_WRITTEN,
     .assumption = "No kernel in between writes the GPU's copy, which the trace cannot show. The "
                   "host's is unchanged (only samples were compared), and the GPU has room.",
     .fix = "Upload it once. If a kernel writes it, restore it from a second copy on the GPU.",
     .code = "cudaMemcpy(kept, table, bytes, cudaMemcpyHostToDevice);    // once\n"
             "cudaMemcpy(used, kept, bytes, cudaMemcpyDeviceToDevice);   // if a kernel writes it"},
    {FOR(repeated_upload, PLAIN_CUDA), .facts = IL_FACT_DISPLACED,
     .assumption =
         "It is unchanged on the host (only samples were compared), and the GPU has room."},
    {FOR(repeated_upload, PLAIN_CUDA), .fix = "Upload it once, and keep it on the GPU.",
     .code = "cudaMemcpy(table_on_gpu, table, bytes, cudaMemcpyHostToDevice);   // before the loop",
     .with_interlace =
         "il_pipeline_add(p, IL_ARRAY(.in = table_on_gpu, ...));   // it is used where it lies"},
    {FOR(repeated_upload, PYTORCH), .facts = IL_FACT_SENT_BACK,
     .fix = "Keep the tensor on the GPU, and use it in place of the uploaded one. Where either is "
            "changed in place, use x.clone().",
     .code = "host = x.cpu()   # if the host reads it; go on with x, not host.to(\"cuda\")"},
    {FOR(repeated_upload, PYTORCH),
     .fix = "Upload it once. Where the loop changes it in place, work on table.clone().",
     .code = "table = table.to(\"cuda\")   # before the loop; in a module, use register_buffer"},
    {FOR(repeated_upload, CUPY), .facts = IL_FACT_SENT_BACK,
     .fix = "Keep the array on the GPU, and use it in place of the uploaded one. Where either is "
            "changed in place, use x.copy().",
     .code = "array = x.get()   # if the host reads it; go on with x, not cupy.asarray(array)"},
    {FOR(repeated_upload, CUPY),
     .fix = "Upload it once. Where the loop changes it in place, work on table.copy().",
     .code = "table = cupy.asarray(table)   # before the loop; asarray then returns it as it is"},
    {FOR(repeated_upload, JAX), .facts = IL_FACT_SENT_BACK,
     .fix = "Keep the array on the GPU, and use it in place of the uploaded one.",
     .code = "array = jax.device_get(x)   # if the host reads it; go on with x, not array"},
    {FOR(repeated_upload, JAX),
     .assumption = "It is unchanged on the host (only samples were compared), is not donated, and "
                   "the GPU has room.",
     .fix = "Upload it once. A NumPy argument is uploaded again in every call.",
     .code = "table = jax.device_put(table)   # before the loop"},

    {FOR(round_trip, PLAIN_CUDA),
     .fix = "Leave the data on the GPU, and copy only the part that the host reads or changes.",
     .code = "cudaMemcpy(host + first, on_gpu + first, part, cudaMemcpyDeviceToHost);\n"
             "// download all of it once, after the loop",
     .with_interlace = "il_copy(gpu, host + first, on_gpu + first, part, NULL);"},
    {FOR(round_trip, PYTORCH),
     .code = "part = x[rows].cpu()   # not x = x.cpu();  ...;  x = x.cuda()"},
    {FOR(round_trip, CUPY),
     .code = "part = x[rows].get()   # not x = x.get();  ...;  x = cupy.asarray(x)"},
    {FOR(round_trip, JAX), .code = "part = jax.device_get(x[rows])   # not all of x\n"
                                   "x = x.at[rows].set(part)"},

    {FOR(launch_bound, PLAIN_CUDA),
     .fix = "Capture the launches in a graph once, and launch that; or fuse the kernels.",
     .code = "cudaStreamBeginCapture(s, ...);  launches;  cudaStreamEndCapture(s, &graph);\n"
             "cudaGraphInstantiate(&ready, graph);  then each time: cudaGraphLaunch(ready, s);",
     .with_interlace =
         "il_worker_submit(worker, &task, ...);   // a resident kernel needs no launch"},
    {FOR(launch_bound, PYTORCH), .facts = IL_FACT_GENERATES,
     .assumption = "The model supports a static cache, and the batch size and the longest length "
                   "repeat. Compiling takes seconds to minutes once, which the gain leaves out.",
     .fix = "Give generate() a static cache. transformers then compiles the model's step into a "
            "CUDA graph. torch.compile(model) does not affect generate().",
     .code = "model.generation_config.cache_implementation = \"static\""},
    {FOR(launch_bound, PYTORCH),
     .assumption = "The shapes repeat, and the host's time between launches is overhead. Compiling "
                   "takes seconds to minutes once, which the gain leaves out.",
     .fix = "Compile the model, in the mode that launches it as a CUDA graph.",
     .code =
         "model.compile(mode=\"reduce-overhead\")   # in place, so state_dict() keeps its keys"},
    {FOR(launch_bound, CUPY),
     .fix = "Capture a step in a CUDA graph once, and launch that. The step must update its arrays "
            "in place, and copy nothing to or from the host. cupy.fuse joins elementwise kernels.",
     .code = "with cupy.cuda.Stream(non_blocking=True) as stream:   # once, after a first step\n"
             "    stream.begin_capture()\n"
             "    step(x)\n"
             "    graph = stream.end_capture()\n"
             "graph.launch()   # in place of each step(x)"},
    {FOR(launch_bound, JAX),
     .fix = "Compile the whole step as one function, or the whole loop with jax.lax.scan.",
     .code = "step = jax.jit(step)"},
    {FOR(launch_bound, TENSORFLOW), .fix = "Compile the step with XLA, which fuses its kernels.",
     .code = "step = tf.function(step, jit_compile=True)   # or model.compile(jit_compile=True)"},

    {FOR(host_bound, PLAIN_CUDA),
     .fix = "Prepare the next input on other threads or processes while the GPU works.",
     .code = "next[i % workers] = std::async(prepare, i + workers);  launch(current);\n"
             "current = next[(i + 1) % workers].get();",
     .with_interlace = "il_job_submit(job);   // from each thread that has prepared its input"},
    {FOR(host_bound, PYTORCH), .facts = IL_FACT_BATCHES | IL_FACT_HAS_LOADER,
     .fix = "Give the loader more workers, so that they prepare batches while the GPU works. Keep "
            "its other arguments, such as shuffle, sampler, collate_fn and pin_memory.",
     .code = "loader = DataLoader(dataset, batch_size, num_workers=8, persistent_workers=True)"},
    {FOR(host_bound, PYTORCH), .facts = IL_FACT_BATCHES | IL_FACT_TRAINS,
     .fix = "Prepare the batches in a DataLoader's workers, while the GPU works." KEEP_ARGUMENTS,
     .code = "loader = DataLoader(dataset, batch_size, num_workers=8, persistent_workers=True)"},
    {FOR(host_bound, PYTORCH),
     .fix = "Move that work out of the loop, or do it for the next step on another thread.",
     .code = "import concurrent.futures\n"
             "pool = concurrent.futures.ThreadPoolExecutor(1)   # once; processes for pure Python\n"
             "ahead = pool.submit(prepare, 0)\n"
             "for i in range(steps):\n"
             "    batch, ahead = ahead.result(), pool.submit(prepare, min(i + 1, steps - 1))\n"
             "    step(batch.to(\"cuda\"))"},
    {FOR(host_bound, CUPY),
     .fix = "Move that work out of the loop, or do it for the next step on another thread.",
     .code = "import concurrent.futures\n"
             "pool = concurrent.futures.ThreadPoolExecutor(1)   # once; processes for pure Python\n"
             "ahead = pool.submit(prepare, 0)\n"
             "for i in range(steps):\n"
             "    batch, ahead = ahead.result(), pool.submit(prepare, min(i + 1, steps - 1))\n"
             "    step(cupy.asarray(batch))"},
    {FOR(host_bound, JAX),
     .fix = "Move that work out of the loop, or do it for the next step on another thread.",
     .code = "import concurrent.futures\n"
             "pool = concurrent.futures.ThreadPoolExecutor(1)   # once; processes for pure Python\n"
             "ahead = pool.submit(prepare, 0)\n"
             "for i in range(steps):\n"
             "    batch, ahead = ahead.result(), pool.submit(prepare, min(i + 1, steps - 1))\n"
             "    step(jax.device_put(batch))"},
    {FOR(host_bound, TENSORFLOW),
     .fix = "Move that work out of the loop, or let tf.data prepare batches while the GPU works.",
     .code = "dataset = dataset.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)\n"
             "dataset = dataset.prefetch(tf.data.AUTOTUNE)"},

    {FOR(layout_conversion, PLAIN_CUDA),
     .fix = "Keep the images and the filters in NHWC order, which the tensor cores need.",
     .code = "cudnnSetTensor4dDescriptor(images, CUDNN_TENSOR_NHWC, type, n, c, h, w);\n"
             "cudnnSetFilter4dDescriptor(filters, type, CUDNN_TENSOR_NHWC, k, c, r, s);"},
    {FOR(layout_conversion, PYTORCH),
     .assumption =
         "The model's other operators keep that layout, and it calls reshape, not view, on their "
         "results. Normalisation often gets faster too, which the gain leaves out.",
     .fix = "Store the model and its input with the channels last; in 3D, use channels_last_3d.",
     .code = "model = model.to(memory_format=torch.channels_last)\n"
             "x = x.to(\"cuda\").contiguous(memory_format=torch.channels_last)"},
    {FOR(layout_conversion, JAX), .code = "y = jax.lax.conv_general_dilated(\n"
                                          "    images, filters, (1, 1), \"SAME\", "
                                          "dimension_numbers=(\"NHWC\", \"HWIO\", \"NHWC\"))"},
    {FOR(layout_conversion, TENSORFLOW),
     .code = "tf.keras.backend.set_image_data_format(\"channels_last\")   # before the model"},

    {FOR(uncoalesced, PLAIN_CUDA),
     .fix = "Let consecutive threads touch consecutive words: take the fastest index from "
            "threadIdx.x, keep a struct of arrays, or turn the data through a shared tile.",
     .code = "a[y * width + x]   // with x from threadIdx.x; not a[x * height + y]"},

    {FOR(bank_conflicts, PLAIN_CUDA),
     .fix = "Give the threads of a warp different banks: pad each row by a word, or let "
            "threadIdx.x be the last index.",
     .code = "__shared__ float tile[32][32 + 1];"},

    {FOR(spills, PLAIN_CUDA),
     .fix =
         "If nvcc -Xptxas -v shows spills, loosen __launch_bounds__ or -maxrregcount. If it shows "
         "only a stack frame, an array has a variable index: unroll its loops, or make it a static "
         "table.",
     .code = "__global__ void __launch_bounds__(256) kernel(...)   // not (256, 8)\n"
             "static __device__ const float table[] = {...};   // not filled by each thread",
     .with_interlace = "il::kernel<body, il::bounds<256>>"},

    {FOR(repeated_store, PLAIN_CUDA),
     .fix = "Accumulate in a local variable and store once, or declare the pointers __restrict__.",
     .code = "float sum = c[i];  for (...) sum += a[...] * b[...];  c[i] = sum;   // not c[i] +="},

    {FOR(no_reuse, PLAIN_CUDA),
     .fix = "Load it once into a tile of shared memory, and read that. Several results for each "
            "thread, kept in registers, gain more still.",
     .code =
         "tile[threadIdx.y][threadIdx.x] = a[...];  __syncthreads();  sum += tile[y][k] * ...;"},

    {FOR(occupancy, PLAIN_CUDA),
     .fix = "Launch it with that block size, or use less of what limits it.",
     .code = "cudaOccupancyMaxPotentialBlockSize(&least_blocks, &threads, kernel, shared_bytes);"},

    {FOR(small_grid, PLAIN_CUDA),
     .fix = "Launch more blocks with less work in each: several waves, or else exactly one. Or "
            "give one launch several problems.",
     .code = "kernel<<<(items + threads - 1) / threads, threads>>>(...);   // not a fixed number",
     .with_interlace =
         "il_batch_run(batch);   // runs narrow kernels of independent jobs side by side"},

    {FOR(divergence, PLAIN_CUDA),
     .fix = "Branch on what a whole warp shares: sort or group the items by their path or their "
            "length, or choose by warp and not by thread.",
     .code = "kind = threadIdx.x / warpSize % kinds;   // not threadIdx.x % kinds"},

    {FOR(double_precision, PLAIN_CUDA),
     .fix = "Give constants an f, and call the float versions of functions.",
     .code = "y = 2.0f * sqrtf(x);   // not 2.0 * sqrt(x)\n"
             "// nvcc -Xptxas --warn-on-double-precision-use finds them"},

    {FOR(complementary, PLAIN_CUDA),
     .fix = "Run them unchanged as two jobs of a batch, which divides the SMs between them. Two "
            "streams alone do not, since the first kernel fills the GPU. The whole gain may need "
            "IL_GRID, with which they share each SM.",
     .with_interlace = "il::add(first_job, one, {grid, block}, ...);\n"
                       "il::add(second_job, other, {grid, block}, ...);\n"
                       "il_batch_run(batch);"},
    {FOR(complementary, PYTORCH),
     .fix = "Call the two pieces of code through Interlace's package, which learns how to divide "
            "the SMs between them. They must be independent, and record no gradients.",
     .code = "import interlace\n"
             "a, b = interlace.together(lambda: one(x), lambda: other(x))"},
    {FOR(complementary, CUPY),
     .fix = "Call the two pieces of code through Interlace's package, which learns how to divide "
            "the SMs between them. They must be independent.",
     .code = "import interlace\n"
             "a, b = interlace.together(lambda: one(x), lambda: other(x))"},

    {FOR(exposed_communication, PLAIN_CUDA), .facts = IL_FACT_SHARDED,
     .assumption = "Each layer's data can be gathered or reduced while its neighbour computes, and "
                   "neither slows the other; so this is the most it can gain.",
     .fix = "Shard layer by layer, and gather the next layer on a second stream while this one "
            "computes.",
     .code = "ncclAllGather(shard[i + 1], whole[i + 1], n, ncclFloat, comm, side);\n"
             "cudaEventRecord(gathered[i + 1], side);\n"
             "cudaStreamWaitEvent(s, gathered[i], 0);  compute<<<grid, block, 0, s>>>(whole[i]);"},
    {FOR(exposed_communication, PLAIN_CUDA), .facts = IL_FACT_EXCHANGE,
     .assumption =
         "Some computation does not need the exchanged data, and neither slows the other; "
         "so this is the most it can gain.",
     .fix = "Start the exchange early on a second stream, and wait for it only where its result is "
            "used.",
     .code =
         "compute<<<grid, block, 0, s>>>(piece[i]);  cudaEventRecord(ready, s);   // each piece\n"
         "cudaStreamWaitEvent(side, ready, 0);\n"
         "ncclGroupStart();  ncclSend(piece[i], n, ncclFloat, to, comm, side);\n"
         "ncclRecv(incoming[i], n, ncclFloat, from, comm, side);  ncclGroupEnd();\n"
         "cudaEventRecord(done, side);  cudaStreamWaitEvent(s, done, 0);   // after the last",
     .with_interlace =
         "il_halo_start(halo, fields, s);  interior;  il_halo_wait(halo);   // for ghost cells"},
    {FOR(exposed_communication, PLAIN_CUDA),
     .fix = "Reduce each piece on a second stream as soon as it is ready. If that is done already, "
            "send fewer bytes or send less often.",
     .code =
         "compute<<<grid, block, 0, s>>>(piece[i]);  cudaEventRecord(ready, s);   // each piece\n"
         "cudaStreamWaitEvent(side, ready, 0);\n"
         "ncclAllReduce(piece[i], piece[i], n, ncclFloat, ncclSum, comm, side);\n"
         "cudaEventRecord(done, side);  cudaStreamWaitEvent(s, done, 0);   // after the last"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_SHARDED | IL_FACT_FULLY_SHARD,
     .fix = "Gather the next layer while this one computes. That needs fully_shard on each layer, "
            "and not only on the whole model.",
     .code =
         "from torch.distributed.fsdp import FSDPModule\n"
         "blocks = [m for m in model.modules() if isinstance(m, FSDPModule) and m is not model]\n"
         "for a, b in zip(blocks, blocks[1:]): a.set_modules_to_forward_prefetch([b])"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_SHARDED | IL_FACT_FSDP_WRAPPER,
     .fix = "Gather the next layer while this one computes. Add these options where you create "
            "FullyShardedDataParallel, with an auto_wrap_policy that wraps each layer.",
     .code =
         "from torch.distributed.fsdp import BackwardPrefetch\n"
         "options = dict(forward_prefetch=True, backward_prefetch=BackwardPrefetch.BACKWARD_PRE)"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_SHARDED,
     .fix = "Start each gather or scatter early, and wait for it only where its result is used. If "
            "a library makes these calls, look for its option to overlap them.",
     .code = "work = torch.distributed.all_gather_into_tensor(received, sent, async_op=True)\n"
             "y = independent_layer(x)\n"
             "work.wait()   # just before `received` is used"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_EXCHANGE,
     .code =
         "work = torch.distributed.all_to_all_single(received, sent, async_op=True)   # or isend\n"
         "y = independent_layer(x)\n"
         "work.wait()   # just before `received` is used"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_ALL_REDUCE | IL_FACT_DDP,
     .fix = "DistributedDataParallel already reduces beside the backward pass. Send fewer bytes, "
            "unless the model has a hook already, or accumulate gradients under model.no_sync().",
     .code =
         "from torch.distributed.algorithms.ddp_comm_hooks import default_hooks as hooks\n"
         "model.register_comm_hook(None, hooks.bf16_compress_hook)   # half the bytes, rounded"},
    {FOR(exposed_communication, PYTORCH), .facts = IL_FACT_ALL_REDUCE | IL_FACT_TRAINS,
     .fix = "Start each all-reduce as soon as its data is ready, and wait for it only where its "
            "result is used. If your own calls reduce the gradients, DistributedDataParallel can "
            "replace them."},
    {FOR(exposed_communication, PYTORCH),
     .fix = "Start each collective as soon as its data is ready, and wait for it only where its "
            "result is used. If a library makes these calls, look for its option to overlap them, "
            "or divide the model among fewer GPUs.",
     .code = "work = torch.distributed.all_reduce(sent, async_op=True)   # or another collective\n"
             "y = independent_layer(x)\n"
             "work.wait()   # just before `sent` is used"},
    {FOR(exposed_communication, JAX),
     .fix =
         "Let XLA schedule collectives beside computation. The whole step must be inside one jit.",
     .code = "import os   # before JAX first uses a GPU\n"
             "os.environ[\"XLA_FLAGS\"] = os.environ.get(\"XLA_FLAGS\", \"\") + (\n"
             "    \" --xla_gpu_enable_latency_hiding_scheduler=true\")"},

    {FOR(straggler, PLAIN_CUDA), .facts = IL_FACT_HOST_WORK,
     .assumption = "That work can leave the loop, or be done ahead on other threads.",
     .fix = "Move that work off the thread that launches, or let all ranks do it in the same step.",
     .code = "next = std::async(std::launch::async, prepare, i + 1);   // and logging, saving"},
    {FOR(straggler, PLAIN_CUDA), .facts = IL_FACT_SLOW_CALLS,
     .assumption = "That rank can do without the slow calls, as the others do.",
     .fix = "Take those calls out of the loop. If they allocate, the rank is probably short of "
            "memory.",
     .code = "cudaMallocAsync(&buffer, bytes, s);   // or allocate once, before the loop"},
    {FOR(straggler, PLAIN_CUDA),
     .fix = "Give every rank the same amount of work. If they have that, see whether the GPU is "
            "throttled or shared: nvidia-smi -q -d PERFORMANCE,PIDS",
     .code = "first = count * rank / ranks;  last = count * (rank + 1) / ranks;   // by cost"},
    {FOR(straggler, PYTORCH), .facts = IL_FACT_HOST_WORK,
     .fix = "Move that work off the thread that launches, or let all ranks do it in the same "
            "step." KEEP_ARGUMENTS,
     .code =
         "import gc, threading   # use the line that fits the place above\n"
         "loader = DataLoader(data, batch_size, sampler=sampler, num_workers=8, pin_memory=True)\n"
         "threading.Thread(target=torch.save, args=(state_on_cpu, path)).start()\n"
         "gc.disable()   # and call gc.collect() every 100 steps, on all ranks at once"},
    {FOR(straggler, PYTORCH), .facts = IL_FACT_SLOW_CALLS,
     .code = "import os   # before CUDA is first used\n"
             "os.environ[\"PYTORCH_CUDA_ALLOC_CONF\"] = \"expandable_segments:True\""},
    {FOR(straggler, PYTORCH),
     .code =
         "order = sorted(range(len(data)), key=lambda i: lengths[i])   # like lengths together\n"
         "mine = order[: len(order) // world_size * world_size][rank::world_size]\n"
         "batches = [mine[i : i + batch_size] for i in range(0, len(mine), batch_size)]\n"
         "import random; random.Random(epoch).shuffle(batches)   # the same on every rank\n"
         "# Keep your other arguments, except batch_size, shuffle, sampler and drop_last.\n"
         "loader = DataLoader(data, batch_sampler=batches, collate_fn=collate)"},
    {FOR(straggler, JAX), .facts = IL_FACT_HOST_WORK,
     .code = "from concurrent.futures import ThreadPoolExecutor\n"
             "pool = ThreadPoolExecutor(1)   # give it logging and saving too\n"
             "coming = pool.submit(prepare, 0)\n"
             "for i in range(steps):\n"
             "    batch, coming = coming.result(), pool.submit(prepare, i + 1)\n"
             "    x = step(batch)"},
    {FOR(straggler, JAX), .facts = IL_FACT_SLOW_CALLS,
     .code = "import os   # before JAX first uses a GPU\n"
             "os.environ[\"XLA_PYTHON_CLIENT_PREALLOCATE\"] = \"true\""},
    {FOR(straggler, JAX),
     .code = "order = sorted(range(len(lengths)), key=lambda i: lengths[i])   # like with like\n"
             "count = jax.process_count()\n"
             "mine = order[: len(order) // count * count][jax.process_index() :: count]"},

    {0}};
