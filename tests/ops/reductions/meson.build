foreach name : ['reductions', 'statistics']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
