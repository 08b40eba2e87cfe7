foreach name : ['plot', 'progress']
  test_programs += {'name': 'report_' + name, 'sources': files(name + '.c')}
endforeach
