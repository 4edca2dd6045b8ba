# make            builds everything into build/bin and build/lib
# make demo       gives advice on a slow program and speeds it up; without a GPU, it also blurs an image
#                 With IMAGE=file.pgm or DEVICE=name it only blurs, that image or on that device.
# make install    installs the libraries and the command under PREFIX, by default /usr/local
# make test       runs the tests; those that need a GPU report a skip without one
# make test-packages  installs the Python package in clean environments, and tests it there
# make lint       checks format and runs the static analysers; `make format` reformats
#
# CUDA=OFF builds without CUDA, MPI=OFF without MPI, FORTRAN=OFF without Fortran, CUDA_ARCH=90 for one
# architecture, and WERROR=ON with warnings as errors. EXCEPT=REGEX leaves those suites out of `make test`.

JOBS ?= $(shell nproc)
SETTINGS = $(if $(CUDA),-DINTERLACE_CUDA=$(CUDA)) $(if $(WERROR),-DINTERLACE_WERROR=$(WERROR)) \
           $(if $(MPI),-DINTERLACE_MPI=$(MPI)) $(if $(FORTRAN),-DINTERLACE_FORTRAN=$(FORTRAN)) \
           $(if $(CUDA_ARCH),'-DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCH)')
CONFIGURE = cmake --preset default $(SETTINGS)
BUILD = cmake --build build --parallel $(JOBS)
DEMO_LOG = build/demo.log
from_home = $(if $(filter ~/%,$(firstword $1)),$(subst ~/,$(HOME)/,$1),$1)
MAKEFLAGS += --no-print-directory

.PHONY: all demo install test test-packages lint format clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@$(CONFIGURE)
	@$(BUILD)

demo:
	@mkdir -p build
	@scripts/install-packages build >$(DEMO_LOG)
	@echo "Building, which takes minutes the first time. The output goes to $(DEMO_LOG)."
	@{ $(CONFIGURE) && $(BUILD) --target demo_programs; } >>$(DEMO_LOG) 2>&1 || \
		{ cat $(DEMO_LOG) >&2; exit 1; }
	@scripts/demo $(if $(IMAGE),"$(call from_home,$(IMAGE))") $(if $(DEVICE),--device $(DEVICE))

install:
	@scripts/install-packages build
	@$(CONFIGURE)
	@$(BUILD) --target interlace_installed
	@cmake --install build $(if $(PREFIX),--prefix "$(call from_home,$(PREFIX))")

test:
	@scripts/install-packages build test
	@$(CONFIGURE)
	@$(BUILD)
	@ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error \
		$(if $(EXCEPT),--exclude-regex '$(EXCEPT)')

test-packages:
	@scripts/install-packages build packages
	@$(if $(CUDA_ARCH),CUDAARCHS='$(CUDA_ARCH)') scripts/test-packages

lint format:
	@scripts/install-packages build test lint
	@$(CONFIGURE)
	@scripts/lint $(if $(filter format,$@),--fix)

clean:
	rm -rf build build-*/
