# make             build lib/libpetscmxp.so
# make run         solve a problem with stock PETSc and with the plugin
# make test        run the tests; search=WORD picks some, MATRICES=DIR adds real matrices
# make test-builds run the core tests on other PETScs, and with sanitizers; BUILDS=... picks some
# make install     install under PREFIX, and DESTDIR if it is set; make dist builds a source archive
# make bench       time the benchmark problems; BENCH_OPTIONS are passed on
# make harness     build mxpcheck, which compares the plugin with stock PETSc on your matrices
# make petsc-cuda  build a PETSc with CUDA, which make uses from then on
# make lint        check format, clang-tidy and the Python scripts; make format mends the format
# make info        show what was found

include petsc-plugin.conf

BUILD   ?= build
LIBDIR  ?= lib
# Kernels depend on the scalars of a PETSc and on nothing else of it, so a build can take those of another.
KERNELS ?= $(BUILD)/kernels
DEPS    := $(CURDIR)/.deps
PYTHON3 ?= python3
NVCC    ?= nvcc
HIPCC   ?= hipcc

LIBRARY := $(LIBDIR)/lib$(NAME).so
RELEASE := $(DEPS)/petsc-$(PETSC_RELEASE)

.PHONY: all programs harness run test test-core bench petsc-cuda lint format tidy info clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:
all: $(LIBRARY)

# ---- Which PETSc: the one named, the one from petsc-cuda, one that pkg-config knows, or else conda-forge's

ifeq ($(PETSC_DIR),)
  ifneq ($(wildcard $(RELEASE)/arch-cuda/lib/libpetsc.so),)
    PETSC := $(RELEASE)/arch-cuda
  else
    PETSC := $(shell pkg-config --variable=prefix 'PETSc >= $(firstword $(PETSC_VERSIONS))' 2>/dev/null)
  endif
  PETSC := $(or $(PETSC),$(DEPS)/petsc)
else
  PETSC := $(PETSC_DIR)$(if $(wildcard $(PETSC_DIR)/$(PETSC_ARCH)/lib/petsc),$(addprefix /,$(PETSC_ARCH)))
endif
PETSC_VARIABLES := $(PETSC)/lib/petsc/conf/petscvariables

ifneq ($(filter-out clean dist uninstall format petsc-cuda,$(or $(MAKECMDGOALS),all)),)
  ifneq ($(PETSC_DIR),)
    $(if $(wildcard $(PETSC_VARIABLES)),,$(error PETSC_DIR=$(PETSC_DIR) PETSC_ARCH=$(PETSC_ARCH) is not a built PETSc))
  endif
  include $(PETSC_VARIABLES)
endif

ifneq ($(PETSC_CC_INCLUDES),)
  FOUND_VERSION := $(shell sed -n 's/^Version: \([0-9]*\.[0-9]*\).*/\1/p' $(PETSC)/lib/pkgconfig/PETSc.pc)
  $(if $(filter $(FOUND_VERSION),$(PETSC_VERSIONS)),,$(error $(PETSC) is PETSc $(FOUND_VERSION), and the plugin builds against $(PETSC_VERSIONS)))
  $(if $(filter double,$(PETSC_PRECISION)),,$(error $(PETSC) is a PETSc in $(PETSC_PRECISION) precision. The plugin gives the answer of fp64, and needs one configured --with-precision=double))
endif

# conda-forge's MPI wrapper is beside its PETSc, and would look for conda's own compiler.
ifneq ($(wildcard $(PETSC)/conda-meta),)
  CC := env PATH="$(PETSC)/bin:$$PATH" $(if $(wildcard $(PETSC)/bin/*-conda-*-cc),,MPICH_CC=cc OMPI_CC=cc) $(CC)
endif

# A prefix, and its packages
define conda_install
$(PYTHON3) -m pip install --quiet --upgrade --target $(DEPS)/python py-rattler
PYTHONPATH=$(DEPS)/python $(PYTHON3) scripts/conda_install.py $(1) $(2)
endef

# A PETSC_ARCH of the source release, and its options
build_petsc = cd $(RELEASE) && env -u MAKEFLAGS PETSC_DIR=$(RELEASE) PETSC_ARCH=$(1) sh -c \
  '$(PYTHON3) ./configure --with-hipc=0 --with-cc=mpicc --with-fc=0 --with-x=0 $(2) $(PETSC_CONFIGURE) && make all'

$(DEPS)/petsc/lib/petsc/conf/petscvariables:
	@echo "No PETSc found: getting conda-forge's, with MPI, into $(DEPS)/petsc"
	$(call conda_install,$(DEPS)/petsc,$(PETSC_PACKAGES))

$(RELEASE)/configure:
	$(PYTHON3) -m pip download --quiet --no-deps --no-binary petsc --dest $(DEPS) petsc==$(PETSC_RELEASE)
	tar -xzf $(RELEASE).tar.gz -C $(DEPS)

petsc-cuda: $(RELEASE)/configure
	$(call build_petsc,arch-cuda,--with-cuda --with-cudac=$(NVCC) --with-cuda-arch=$(subst $() ,$(COMMA),$(CUDA_ARCHS)) --with-cxx=mpicxx \
	  --with-debugging=0 COPTFLAGS=-O3 CXXOPTFLAGS=-O3 CUDAOPTFLAGS=-O3)
COMMA := ,

# ---- The library

ifeq ($(BACKENDS),auto)
  GPUS := $(if $(shell command -v $(NVCC)),cuda) $(if $(shell command -v $(HIPCC)),hip)
else
  GPUS := $(filter-out none,$(BACKENDS))
  $(if $(filter-out cuda hip,$(GPUS)),$(error BACKENDS is "$(BACKENDS)", and must be auto, none, or any of cuda and hip))
endif

ISAS := portable $(if $(filter x86_64,$(shell uname -m)),$(SIMD))

# QUICK=1 compiles the host's code in a fraction of the time, for tests. SANITIZE=1 adds AddressSanitizer and UBSan to that.
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
HASTE      := $(if $(QUICK)$(SANITIZE),-O1 -g1 -DMXP_QUICK_BUILD -Wno-maybe-uninitialized $(SANITIZERS))

WARNINGS   := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SCALARS    := $(if $(filter complex,$(PETSC_SCALAR)),-DMXP_PARTS=2)
DEFINES    := -DMXP_VERSION='"$(VERSION)"' $(SCALARS) $(ISAS:%=-DMXP_HAVE_%) $(if $(filter cuda,$(GPUS)),-DMXP_HAVE_CUDA) $(if $(filter hip,$(GPUS)),-DMXP_HAVE_HIP)
INCLUDES   := -Iinclude $(patsubst -I%,-isystem %,$(PETSC_CC_INCLUDES))
# Whatever flags come before, arithmetic must keep its order, its NaNs and its subnormal numbers.
COMPILE    := $(CC) $(CC_FLAGS) $(WARNINGS) $(DEFINES) $(INCLUDES) $(HASTE) $(CFLAGS) -fno-fast-math
COMPAT     := -include src/sys/compat.h
PETSC_LINK := -Wl,-rpath,$(PETSC)/lib -L$(PETSC)/lib -Wl,--allow-shlib-undefined $(PETSC_LIB_BASIC) -lm $(SANITIZERS)

COMPILE_cuda := $(NVCC) -std=c++17 -O3 -Iinclude $(SCALARS) -Xcompiler -fPIC,-fvisibility=hidden,-Wall $(if $(WERROR),-Werror all-warnings) \
  $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) $(NVCCFLAGS) --ftz=false
COMPILE_hip  := $(HIPCC) -std=c++17 -O3 -Iinclude $(SCALARS) -fPIC -fvisibility=hidden $(WARNINGS) $(addprefix --offload-arch=,$(HIP_ARCHS)) $(HIPCCFLAGS) -fno-fast-math -x hip
TOOLKIT       = $(dir $(realpath $(shell command -v $(1))))..
LINK_cuda     = $(addprefix -L$(call TOOLKIT,$(NVCC))/,lib64 lib) -lcudart_static -ldl -lrt -lpthread -lstdc++
LINK_hip      = -L$(call TOOLKIT,$(HIPCC))/lib -Wl,-rpath,$(call TOOLKIT,$(HIPCC))/lib -lamdhip64 -lstdc++

ISA_portable :=
ISA_avx2     := -mavx2 -mfma -mf16c
ISA_avx512   := $(ISA_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq

UNITS   := matrix streams vectors
SOURCES := $(wildcard src/*/*.c) src/backend/host/runtime.c
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(foreach target,$(ISAS) $(GPUS),$(UNITS:%=$(KERNELS)/%-$(target).o))

# A settings file changes only when its text does, so another PETSc or other flags rebuild what depends on them.
SETTINGS_c    = $(COMPILE) $(shell cksum $(PETSC)/include/petscconf.h $(PETSC)/lib/pkgconfig/PETSc.pc)
SETTINGS_cuda = $(COMPILE_cuda)
SETTINGS_hip  = $(COMPILE_hip)
$(BUILD)/%.settings: FORCE | $(BUILD)
	$(file > $@.new,$(SETTINGS_$*))
	@cmp -s $@.new $@ || cp $@.new $@
$(BUILD):
	@mkdir -p $@

quiet = $(if $(V),,@echo '  $(1) $@' &&) mkdir -p $(@D) &&

$(BUILD)/%.o: %.c $(BUILD)/c.settings
	$(call quiet,CC) $(COMPILE) $(COMPAT) -MMD -MP -c $< -o $@

# A contracted product would break a compensated sum. Without traps, a choice between two values becomes a SIMD blend.
FLAGS_vectors      := -ffp-contract=off -fno-trapping-math
FLAGS_vectors_cuda := --fmad=false
FLAGS_vectors_hip  := -ffp-contract=off

define KERNEL_RULES
$(ISAS:%=$(BUILD)/kernels/$(1)-%.o): $(BUILD)/kernels/$(1)-%.o: src/backend/host/$(1).c $(BUILD)/c.settings
	$$(call quiet,CC) $$(COMPILE) $$(if $$(HASTE),,-O3 -g1) $$(ISA_$$*) $$(FLAGS_$(1)) -DMXP_HOST_FILL=MxpFill_$(1)_$$* -MMD -MP -c $$< -o $$@

$(BUILD)/kernels/$(1)-cuda.o $(BUILD)/kernels/$(1)-hip.o: $(BUILD)/kernels/$(1)-%.o: src/backend/gpu/$(1).cu $(wildcard include/*types.h src/backend/*.h src/backend/*/*.h) $(BUILD)/%.settings
	$$(call quiet,GPU) $$(COMPILE_$$*) $$(FLAGS_$(1)_$$*) -c $$< -o $$@
endef
$(foreach part,$(UNITS),$(eval $(call KERNEL_RULES,$(part))))

$(LIBRARY): $(OBJECTS)
	$(call quiet,LD) $(CC) -shared -Wl,-soname,$(@F) $^ -o $@ $(PETSC_LINK) $(foreach gpu,$(GPUS),$(LINK_$(gpu))) $(LDFLAGS)

# ---- Programs

# The plugin's own setups are for the real scalars of the newest PETSc, as are the tutorials that the tests build.
NEWEST    := $(if $(SCALARS),,$(filter $(FOUND_VERSION).%,$(PETSC_RELEASE)))
UNFIT     := $(if $(SCALARS),,complex) $(if $(NEWEST),,gamg galerkin deferred)
TESTS     := $(patsubst %.c,$(BUILD)/%,$(filter-out $(UNFIT:%=tests/test_%.c),$(wildcard tests/test_*.c)))
BENCH     := $(BUILD)/benchmarks/bench
HARNESS   := $(BUILD)/harness/mxpcheck
EXAMPLES  := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
PLUGIN    := -L$(LIBDIR) -Wl,-rpath,$(abspath $(LIBDIR)) -l$(NAME)

HARNESS_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard harness/*.c)) $(addprefix $(BUILD)/benchmarks/,problems.o measure.o cuda.o)
CUDA_LINK       := $(if $(CUDA_LIB),$(filter-out -l%,$(CUDA_LIB)) -lcusparse -lcudart)

programs: $(LIBRARY) $(TESTS) $(BENCH) $(HARNESS) $(EXAMPLES)
harness: $(HARNESS)

$(TESTS) $(BENCH) $(HARNESS): %: %.o $(BUILD)/benchmarks/problems.o $(LIBRARY)
	$(call quiet,LD) $(CC) $(filter %.o,$^) -o $@ $(PLUGIN) $(PETSC_LINK) $(MORE_LINK) $(LDFLAGS)
$(TESTS): $(BUILD)/tests/support.o $(BUILD)/tests/system.o
$(BUILD)/tests/test_changes: $(BUILD)/tests/changes.o
$(BUILD)/tests/test_gamg: $(BUILD)/tests/market.o $(BUILD)/harness/market.o $(BUILD)/harness/attempt.o
$(BUILD)/tests/test_verdict: $(BUILD)/harness/verdict.o
$(BENCH): $(addprefix $(BUILD)/benchmarks/,measure.o vectors.o report.o cuda.o)
$(HARNESS): $(HARNESS_OBJECTS)
$(BENCH) $(HARNESS): private MORE_LINK := $(CUDA_LINK)

# Examples are plain PETSc programs. Only the example of the C interface is linked to the plugin.
$(EXAMPLES): %: %.o
	$(call quiet,LD) $(CC) $< -o $@ $(MORE_LINK) $(PETSC_LINK) $(LDFLAGS)
$(BUILD)/examples/api: $(LIBRARY)
$(BUILD)/examples/api: private MORE_LINK := $(PLUGIN)

run: $(BENCH)
	$(BENCH) -problems diffusion7 -rows 2000000 -solve_only $(BENCH_OPTIONS)

bench: $(BENCH)
	$(BENCH) $(BENCH_OPTIONS)

RUN_TESTS = $(PYTHON3) tests/run.py --build $(BUILD) --library $(LIBRARY) --mpiexec '$(MPIEXEC)' --index-bits $(PETSC_INDEX_SIZE) \
  $(if $(SCALARS),--complex) --petsc $(FOUND_VERSION) $(if $(SANITIZE),--sanitized) $(TEST_OPTIONS)

test: $(if $(NEWEST),programs)
test test-core: $(LIBRARY) $(TESTS) $(HARNESS) $(EXAMPLES)
	$(RUN_TESTS) $(if $(and $(NEWEST),$(filter test,$@)),,--core) $(if $(MATRICES),--matrices $(MATRICES)) $(if $(search),--search '$(search)')

include $(wildcard mk/*.mk)

# ---- Upkeep

CODE := $(wildcard include/*.h src/*/*.[ch] src/backend/*/*.[ch] src/backend/*/*.cu tests/*.[ch] tests/*/*.c benchmarks/*.[ch] harness/*.[ch] examples/*.c)

format:
	clang-format -i $(CODE)
	ruff format examples scripts tests

tidy: $(patsubst %,%.tidy,$(filter %.c,$(CODE)))
%.c.tidy:
	clang-tidy --quiet $*.c -- $(DEFINES) -DMXP_HOST_FILL=MxpFill $(COMPAT) $(INCLUDES) $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(CC) -show)))

lint: tidy
	clang-format --dry-run --Werror $(CODE)
	ruff format --check examples scripts tests
	ruff check examples scripts tests
	mypy --strict scripts
	mypy --strict --ignore-missing-imports examples

info:
	@echo 'PETSc:        $(FOUND_VERSION) in $(PETSC)'
	@echo 'GPU backends: $(or $(strip $(GPUS)),none)'
	@echo 'Library:      $(abspath $(LIBRARY))'

clean:
	rm -rf $(BUILD) $(LIBRARY)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)
