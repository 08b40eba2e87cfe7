foreach name : ['tensorflow_js', 'paddle_lite', 'arm_compute', 'poplibs', 'xla']
  test_programs += {'name': 'behaviour_' + name, 'sources': files(name + '.c')}
endforeach
