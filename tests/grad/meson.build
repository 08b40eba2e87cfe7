foreach name : ['tape', 'ancestry', 'functions', 'custom', 'own_names', 'mistakes']
  test_programs += {'name': 'grad_' + name, 'sources': files(name + '.c')}
endforeach
