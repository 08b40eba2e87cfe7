scratch = declare_dependency(
  link_with: static_library('test_scratch', 'scratch.c', implicit_include_directories: false,
                            dependencies: test_support))
foreach name : ['csv_options', 'csv_spellings', 'dlpack', 'loading', 'npy', 'npz', 'out_of_memory', 'safetensors',
                'saving', 'state_dicts', 'torch']
  test_programs += {'name': 'files_' + name, 'sources': files(name + '.c'), 'dependencies': scratch}
endforeach
test_programs += {'name': 'files_checkpoints', 'sources': files('checkpoints.c') + counting_allocator}
