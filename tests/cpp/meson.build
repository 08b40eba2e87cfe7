if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif

counting_dep = declare_dependency(
  link_with: static_library('counting_allocator', counting_allocator, include_directories: includes))
test_programs += [
  {'name': 'exceptions', 'sources': files('exceptions.c', 'throwing.cpp'),
   'dependencies': [counting_dep, declare_dependency(compile_args: '-fexceptions')]},
]

# The builds with gcc and with clang make these errors.
strict = declare_dependency(compile_args: meson.get_compiler('cpp').get_supported_arguments(
  '-Wconversion', '-Wsign-conversion', '-Wshadow', '-Wold-style-cast', '-Wcast-qual', '-Wdouble-promotion', '-Wundef',
  '-Wnon-virtual-dtor', '-Wextra-semi'))
foreach standard : ['17', '20']
  test_programs += {'name': 'cpp' + standard, 'sources': files('wrapper.cpp'), 'options': ['cpp_std=c++' + standard],
                    'dependencies': [strict, counting_dep]}
endforeach
