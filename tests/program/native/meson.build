foreach name : ['cases', 'random']
  test_programs += {'name': 'native_' + name, 'sources': files(name + '.c') + counting_allocator}
endforeach

if not meson.is_cross_build()
  encodings = executable('encodings', 'encodings.c', dependencies: internal_dep)
  foreach form : [['x86_64', 'avx2', '32'], ['x86_64', 'avx512', '32'], ['x86_64', 'avx512', '64'], ['aarch64', 'neon', '16']]
    test('encodings_@0@_@1@'.format(form[1], form[2]), find_program('encodings.sh'), args: [encodings] + form,
         suite: 'native', timeout: 300)
  endforeach
endif
