sources += files(
  'program.c', 'replay.c', 'control/body.c', 'control/control.c', 'control/loop.c', 'formula/evaluation.c',
  'formula/math.c', 'native/driver.c', 'native/tables.c', 'native/totals.c', 'replay/nest.c', 'replay/run.c',
  'trace/step_function.c', 'trace/storage.c', 'tracing/cache.c', 'tracing/follow.c', 'tracing/sources.c',
  'tracing/tracer.c', 'transforms/tangent.c',
)
cold_sources += files(
  'control/closure.c', 'control/require.c', 'control/residuals.c', 'control/scan_gradient.c',
  'control/while_gradient.c', 'formula/activation.c', 'formula/blocks.c', 'formula/meaning.c', 'formula/syntax.c',
  'listing.c', 'loops/builder.c', 'loops/fuse.c', 'loops/holders.c', 'loops/lower.c', 'loops/matrices.c',
  'loops/pointwise.c', 'loops/recompute.c', 'loops/tiny.c', 'loops/walk.c', 'loops/wholes.c', 'lowering.c',
  'native/generate.c', 'native/native.c', 'native/neon.c', 'native/pointers.c', 'native/schedule.c', 'native/turn.c',
  'native/x86.c', 'passes/arena.c', 'passes/comparisons.c', 'passes/constants.c', 'passes/dead.c', 'passes/deepening.c',
  'passes/epilogues.c', 'passes/hosting.c', 'passes/inserting.c', 'passes/joining.c', 'passes/packing.c',
  'passes/passes.c', 'passes/repeated.c', 'passes/steady.c', 'passes/transposes.c', 'passes/turning.c', 'print.c',
  'replay/plan.c', 'trace/interpreter.c', 'trace/routine.c', 'trace/trace.c', 'trace/traced.c', 'tracing/peek.c',
  'transforms/batched_loop.c', 'transforms/batching.c', 'transforms/jacobian.c', 'transforms/loop_tangent.c',
  'transforms/vmap.c',
)
