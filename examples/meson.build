# Each example is also a test, with the arguments that shorten it.
examples = {
  'xor': [],
  'pinn': [],
  'gaussian_process': [],
  'neural_ode': [],
  'predator_prey': [meson.current_build_dir() / 'predator_prey.svg'],
  'hmc': [],
  'gpt': [files('../LICENSE'), '100'],
  'lstm': ['200'],
  'custom_activation': [],
  'embed': [],
}
if get_option('io')
  examples += {'fashion_mnist': ['2'], 'cnn': ['100'], 'resnet': ['100'], 'train_csv': []}
endif

example_deps = [tapegrad_dep, jemalloc_dep, libm, dependency('threads')]
programs = {}
foreach name, arguments : examples
  programs += {name: executable(name, name + '.c', dependencies: example_deps)}
  test(name, programs[name], args: arguments, suite: 'examples', timeout: 1800)
endforeach
if add_languages('cpp', native: false, required: false)
  test('projectile', executable('projectile', 'projectile.cpp', dependencies: example_deps, override_options: 'cpp_std=c++17'),
       suite: 'examples')
endif
if get_option('io')
  test('fashion_mnist_needs_its_data', programs['fashion_mnist'], args: ['5', meson.current_build_dir() / 'absent'],
       suite: 'examples', should_fail: true)
endif

if get_option('io')
  learner = custom_target(output: ['learner.h', 'learner.c'], depends: libraries.get_shared_lib(),
                          command: [executable('export_c', 'export_c.c', dependencies: tapegrad_dep), '@OUTDIR@'])
  test('device', executable('device', 'device.c', learner, dependencies: libm), suite: 'examples')
  ilqr = custom_target(output: ['ilqr.h', 'ilqr.c'], depends: libraries.get_shared_lib(),
                       command: [executable('cartpole', 'cartpole.c', dependencies: tapegrad_dep), '@OUTDIR@'])
  test('cartpole', executable('cartpole_device', 'cartpole_device.c', ilqr, dependencies: libm), suite: 'examples',
       timeout: 1800)
endif
