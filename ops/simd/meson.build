# name: [header, vector bytes, flags]. runtime/target.h has the same list.
targets = {'portable': ['portable', 16, get_option('optimization') == '3' ? ['-O2'] : []]} # smaller, for a fallback
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  targets += {'avx2': ['avx2', 32, avx2_flags]}
  if get_option('emulate_avx512')
    library_args += '-DTAPEGRAD_EMULATE_AVX512'
    targets += {'avx512': ['portable', 64, avx2_flags + ['-Wno-psabi', '-DVECTOR_REGISTERS=32']]}
  else
    targets += {'avx512': ['avx512', 64, avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']]}
  endif
elif host_machine.cpu_family() == 'aarch64'
  targets += {'neon': ['neon', 16, []]}
endif

# Left alone, x86's gcc keeps the independent vectors of an unrolled formula in sequence, and turns a loop of a few
# vector stores into a call to memset.
tuning = cc.get_id() == 'gcc' ? ['-fschedule-insns', '-fsched-pressure', '-fno-tree-loop-distribute-patterns'] : []

loop_objects = []
foreach name, target : targets
  foreach precision : ['32', '64']
    loop_objects += static_library(name + '_' + precision, loop_sources, pic: true,
      implicit_include_directories: false,
      c_args: library_args + target[2] + tuning + ['-DTARGET=' + name, '-DTARGET_HEADER="ops/simd/@0@.h"'.format(target[0]),
                                          '-DVECTOR_BYTES=@0@'.format(target[1]), '-DPRECISION=' + precision],
      include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
