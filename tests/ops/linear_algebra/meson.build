foreach name : ['systems', 'determinants', 'decompositions', 'ties']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
