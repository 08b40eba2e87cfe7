builder = declare_dependency(
  sources: files('builder.c'),
  compile_args: ['-DSCRATCH="@0@"'.format(meson.current_build_dir()),
                 '-DCOMPILER="@0@"'.format(cc.cmd_array()[-1])])
test_programs += [
  {'name': 'export_sweep', 'sources': files('sweep.c'), 'dependencies': [builder, sweep]},
  {'name': 'export_ops', 'sources': files('ops.c'), 'dependencies': [builder, samples]},
  {'name': 'export_values', 'sources': files('values.c'), 'dependencies': builder},
  {'name': 'export_steps', 'sources': files('steps.c'), 'dependencies': builder},
  {'name': 'export_loops', 'sources': files('loops.c'), 'dependencies': builder},
    {'name': 'export_fusion', 'sources': files('fusion.c'), 'dependencies': builder},
  {'name': 'export_matrices', 'sources': files('matrices.c'), 'dependencies': builder},
  {'name': 'export_solvers', 'sources': files('solvers.c'), 'dependencies': builder},
  {'name': 'export_options', 'sources': files('options.c'), 'dependencies': builder},
  {'name': 'export_files', 'sources': files('files.c'), 'dependencies': builder},
]
