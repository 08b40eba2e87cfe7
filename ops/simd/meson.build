# name: [header, vector bytes, flags]. runtime/platform/target.h has the same list.
targets = {'portable': ['portable', 16, get_option('optimization') == '3' ? ['-O2'] : []]}
avx2_flags = ['-mavx2', '-mfma', '-mf16c']
known_targets = {
  'avx2': ['avx2', 32, avx2_flags],
  'avx512': ['avx512', 64, avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']],
  'neon': ['neon', 16, []],
}
if get_option('emulate_avx512')
  library_args += '-DTAPEGRAD_EMULATE_AVX512'
  known_targets += {'avx512': ['portable', 64, avx2_flags + ['-Wno-psabi', '-DVECTOR_REGISTERS=32']]}
endif
foreach name : vector_targets
  targets += {name: known_targets[name]}
endforeach

# Left alone, x86's gcc keeps the independent vectors of an unrolled formula in sequence, and turns a loop of a few
# vector stores into a call to memset.
tuning = cc.get_id() == 'gcc' ? ['-fschedule-insns', '-fsched-pressure', '-fno-tree-loop-distribute-patterns'] : []
aligning = cc.get_supported_arguments('-falign-loops=32')

# A user's activation may throw, so only the loops that can call one keep their unwind tables.
is_lean = not get_option('debug') and get_option('b_sanitize') == 'none' and is_linux
no_unwinding = is_lean ? ['-fno-exceptions', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'] : []

loop_objects = []
foreach name, target : targets
  # Size counts only beside the vector targets, where the portable one is a fallback.
  is_alone = vector_targets.length() == 0
  is_fallback = name == 'portable' and not is_alone
  trimming = is_alone ? [] : few_copies
  usual = is_fallback ? for_size : tuning + trimming
  foreach precision : ['32', '64']
    args = library_args + target[2] + ['-DTARGET=' + name, '-DTARGET_HEADER="ops/simd/@0@.h"'.format(target[0]),
                                       '-DVECTOR_BYTES=@0@'.format(target[1]), '-DPRECISION=' + precision]
    for_networks = is_fallback or (precision == '64' and not is_alone) ? for_size : tuning
    foreach suffix, kind : {'': [loop_sources, usual + no_unwinding], '_calling': [calling_loop_sources, usual],
                            '_aligned': [aligned_loop_sources, usual + no_unwinding + aligning],
                            '_network': [network_loop_sources, for_networks + no_unwinding]}
      loop_objects += static_library(name + '_' + precision + suffix, kind[0], pic: true,
        implicit_include_directories: false, c_args: args + kind[1],
        include_directories: includes, dependencies: library_deps, gnu_symbol_visibility: 'hidden',
      ).extract_all_objects(recursive: false)
    endforeach
  endforeach
endforeach
