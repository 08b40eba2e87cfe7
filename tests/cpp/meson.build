if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif

test_programs += [
  {'name': 'exceptions', 'sources': files('exceptions.c', 'throwing.cpp') + counting_allocator,
   'dependencies': declare_dependency(compile_args: '-fexceptions')},
]
