foreach name : ['tensors', 'printing', 'lifetime', 'errors', 'memory', 'machine', 'systems']
  test_programs += {'name': 'runtime_' + name, 'sources': files(name + '.c')}
endforeach
