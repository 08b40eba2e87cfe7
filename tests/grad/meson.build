foreach name : ['tape', 'ancestry', 'functions', 'custom', 'mistakes']
  test_programs += {'name': 'grad_' + name, 'sources': files(name + '.c')}
endforeach
