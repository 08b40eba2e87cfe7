foreach name : ['shapes', 'parts', 'formulas']
  test_programs += {'name': 'ops_' + name, 'sources': files(name + '.c')}
endforeach
