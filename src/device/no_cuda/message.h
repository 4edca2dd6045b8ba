/* What a build without CUDA says when it is asked for something that needs a GPU. */
#ifndef IL_DEVICE_NO_CUDA_MESSAGE_H
#define IL_DEVICE_NO_CUDA_MESSAGE_H

#define IL_NO_CUDA_MESSAGE                                                                         \
    "Interlace was built without CUDA; install its wheel, or build it again with "                 \
    "INTERLACE_CUDA=ON, for which pip needs g++ and make needs nvcc too"

#endif
