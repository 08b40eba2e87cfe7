sources += files(
  'capture.c', 'program.c',
  'replay/instructions.c', 'replay/replay.c', 'replay/tiles.c',
  'trace/interpreter.c', 'trace/step_function.c', 'trace/trace.c', 'trace/tracer.c',
  'transforms/batching.c', 'transforms/jacobian.c', 'transforms/recompute.c', 'transforms/tangent.c',
  'transforms/vmap.c',
)
cold_sources += files(
  'checking.c', 'listing.c', 'lowering.c', 'print.c',
  'passes/arena.c', 'passes/chains.c', 'passes/constants.c', 'passes/dead.c', 'passes/epilogues.c',
  'passes/freezing.c', 'passes/packing.c', 'passes/passes.c', 'passes/repeated.c', 'passes/transposes.c',
)
