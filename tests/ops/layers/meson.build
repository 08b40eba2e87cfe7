foreach name : ['layers', 'norms']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
