foreach name : ['dropout', 'random', 'reproducibility']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
