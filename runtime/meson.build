sources += files(
  'memory/allocator.c', 'memory/buffer.c', 'memory/cache.c', 'memory/heap.c', 'memory/id_map.c', 'memory/memory.c',
  'op/op.c', 'op/rules.c', 'op/variable.c', 'os/allocators.c', 'os/angles.c', 'os/clock.c', 'os/code.c', 'os/locale.c',
  'os/terminal.c', 'os/threads.c', 'platform/error.c', 'platform/object.c', 'platform/pool.c', 'platform/target.c',
  'platform/text.c', 'platform/threads.c', 'tensors/dtype.c', 'tensors/handle.c', 'tensors/scope.c',
  'tensors/shape.c', 'tensors/tensor.c', 'tensors/thread.c', 'tensors/value.c', 'tensors/watcher.c',
)
cold_sources += files('os/cores.c', 'os/files.c', 'os/lapack.c')
