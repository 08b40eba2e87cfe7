foreach name : ['cases', 'random']
  test_programs += {'name': 'native_' + name, 'sources': files(name + '.c') + counting_allocator}
endforeach

if not meson.is_cross_build()
  encodings = executable('encodings', 'encodings.c', dependencies: internal_dep)
  foreach cpu : ['x86_64', 'aarch64']
    test('encodings_' + cpu, find_program('encodings.sh'), args: [encodings, cpu], suite: 'native', timeout: 300)
  endforeach
endif
