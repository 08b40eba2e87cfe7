project('tapegrad', 'c', version: '2.0.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'])

cc = meson.get_compiler('c')
fs = import('fs')

# Every target's vector code must round as its source says, so nothing is fused or reordered unasked.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-Wno-missing-field-initializers', language: 'c')
if host_machine.cpu_family() == 'x86'
  add_project_arguments('-msse2', '-mfpmath=sse', language: 'c') # the x87 keeps more digits than a type has
endif
is_linux = host_machine.system() == 'linux'
is_windows = host_machine.system() == 'windows'
library_args = ['-DTAPEGRAD_VERSION="@0@"'.format(meson.project_version())] + cc.get_supported_arguments(
  '-fexceptions', '-fno-math-errno', '-fno-trapping-math', '-ffunction-sections', '-fdata-sections',
  '-Wconversion', '-Wshadow', '-Wcast-qual', '-Wdouble-promotion', '-Wformat=2', '-Wmissing-prototypes',
  '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings')
if is_linux
  library_args += cc.get_supported_arguments('-fno-semantic-interposition', '-mtls-dialect=gnu2')
endif
if is_windows
  library_args += '-Wno-float-conversion' # which MinGW's own isnan and isfinite trip
endif
# GCC would clear and copy small structs with string instructions, which take as long to start as a small op does.
library_args += cc.get_supported_arguments('-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign',
                                           '-mmemcpy-strategy=vector_loop:512:noalign,libcall:-1:noalign')
if get_option('b_sanitize') != 'none'
  library_args += '-DTAPEGRAD_CHECKED'
endif

# A subproject inherits its parent's build type, which is debug unless chosen, and at -O0 the kernels are tens of
# times slower. To step through them, use -Doptimization=g.
optimization = get_option('optimization')
if meson.is_subproject() and optimization == '0'
  optimization = '3'
  library_args += '-O3'
endif

# Much of GCC's -O3 only makes copies of a loop, such as a narrower one for what a vector leaves, and of its padding
# only that before loops pays.
trims_gcc = optimization == '3' and cc.get_id() == 'gcc'
if trims_gcc
  library_args += ['--param=vect-epilogues-nomask=0', '-fno-split-loops', '-fno-split-paths', '-fno-peel-loops',
                   '-fno-version-loops-for-strides', '-fno-loop-unroll-and-jam', '-fno-predictive-commoning',
                   '-fno-ipa-cp-clone', '-fno-align-functions', '-fno-align-jumps', '-fno-align-labels']
  library_args += cc.get_supported_arguments('-malign-data=abi')
endif
# Outside a network's loops, all that pays of -O3 is vectorizing.
few_copies = trims_gcc ? ['-O2', '-fvect-cost-model=dynamic', '-funswitch-loops'] : []
for_size = optimization in ['2', '3'] ? ['-Os'] : []
for_size += trims_gcc ? cc.get_supported_arguments('-Oz') : [] # Clang's costs more speed
# Around the loops, GCC takes what follows a dozen guards for rare, and compiles it for size or moves it away. And a
# load that joins two fields waits for the stores to both.
glue_args = trims_gcc ? ['--param=hot-bb-frequency-fraction=1000000000', '-fno-reorder-blocks-and-partition',
                         '-fno-tree-slp-vectorize'] : []

vector_targets = []
foreach name : {'x86_64': ['avx2', 'avx512'], 'aarch64': ['neon']}.get(host_machine.cpu_family(), [])
  if name in get_option('targets')
    vector_targets += name
    add_project_arguments('-DHAS_TARGET_' + name.to_upper(), language: 'c')
  endif
endforeach

public_includes = include_directories('include')
includes = [public_includes, include_directories('.')]
libm = cc.find_library('m', required: false)
library_deps = [libm] + (is_windows ? [] : [dependency('threads')])

# The sources see HAS_NAME for each of these that is found. LAPACK is loaded on first need, so it takes only dlopen.
optional_deps = {
  'sleef': dependency('sleef', required: get_option('sleef')),
  'lapack': dependency('dl', required: get_option('lapack').disable_auto_if(is_windows)),
}

# Each folder adds to these. Loop sources are compiled once for each target and precision. Cold sources
# have no loop over elements, and take no share of a small op's time, so they are compiled for size.
sources = []
loop_sources = []
calling_loop_sources = [] # those that may call a user's activation
aligned_loop_sources = [] # those that are slower if a loop takes one more line of code
network_loop_sources = [] # those of layers, losses and updates, which are seldom hot in float64
cold_sources = []
subdir('include')
subdir('runtime')
subdir('ops')
subdir('grad')
subdir('program')
subdir('nn')
subdir('train')
subdir('solvers')
subdir('extras/report')
if get_option('io')
  subdir('extras/files')
endif

foreach name, optional_dep : optional_deps
  summary(name, optional_dep.found(), bool_yn: true, section: 'Optional')
  if optional_dep.found()
    library_deps += optional_dep
    library_args += '-DHAS_' + name.to_upper()
  endif
endforeach
if is_windows
  library_args += '-DTAPEGRAD_BUILDS_DLL'
endif
subdir('ops/simd')

# The loops' branches would teach a fuzzer little, and its probes would make them slow to build and to run.
if get_option('fuzzers')
  library_args += '-fsanitize=fuzzer-no-link'
endif

objects = loop_objects
if get_option('io')
  subdir('extras/export_c')
endif

objects += static_library('cold', cold_sources, pic: true,
  c_args: library_args + for_size,
  include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
).extract_all_objects(recursive: false)

# Thread destructors and the pool's workers outlive dlclose, so the code must too. Apple never unloads a library
# with thread-local data, and a DLL pins itself.
link_args = is_linux ? ['-Wl,--gc-sections', '-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'] : []
link_args += is_windows ? ['-static-libgcc'] : []
# The tables of ops hold thousands of pointers, whose relocations take a bit each if the loader reads them packed.
if cc.has_header_symbol('features.h', '__GLIBC__') and cc.has_header_symbol('elf.h', 'DT_RELR')
  link_args += cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
endif

# Programs are compiled again for each minor release, so the soname names both numbers.
soversion = '.'.join([meson.project_version().split('.')[0], meson.project_version().split('.')[1]])
libraries = both_libraries('tapegrad', sources, objects: objects, c_args: library_args + few_copies + glue_args,
  include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
  link_args: link_args, version: meson.project_version(), soversion: soversion,
  install: true)
alias_target('shared-library', libraries.get_shared_lib())
tapegrad_dep = declare_dependency(link_with: libraries.get_shared_lib(), include_directories: public_includes)
# For the tests and tools that look inside.
internal_dep = declare_dependency(link_with: libraries.get_static_lib(), include_directories: includes,
                                  dependencies: library_deps)

# The library refers to jemalloc only weakly, so a program must keep the linker from dropping it.
jemalloc_link_args = ['-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state']
can_use_jemalloc = is_linux and get_option('b_sanitize') == 'none'
has_jemalloc = can_use_jemalloc and dependency('jemalloc', required: get_option('jemalloc')).found()
jemalloc_dep = declare_dependency(link_args: has_jemalloc ? jemalloc_link_args : [])

subdir('packaging')
subdir('extras/mpi')
subdir('extras/onnx')
if not meson.is_subproject()
  subdir('tools')
  if is_linux
    subdir('bench')
  endif
  if get_option('examples')
    subdir('examples')
  endif
endif

can_test = is_linux
foreach name, optional_dep : optional_deps
  can_test = can_test and (optional_dep.found() or name in ['sleef', 'lapack'])
endforeach
check = dependency('check', required: get_option('tests').disable_auto_if(meson.is_subproject()).require(can_test,
  error_message: 'they need Linux and the libraries for files; "./dev ports here" runs those that do not'))
if check.found()
  subdir('tests')
endif
