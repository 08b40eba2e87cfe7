sanitized = declare_dependency(compile_args: '-DIS_SANITIZED=@0@'.format(get_option('b_sanitize') != 'none'))
foreach name : ['batcher', 'exhaustion', 'long_run', 'statistics']
  test_programs += {'name': 'train_' + name, 'sources': files(name + '.c'), 'dependencies': sanitized}
endforeach
