sources += files(
  'allocator.c', 'buffer.c', 'cache.c', 'dtype.c', 'error.c', 'handle.c', 'memory.c', 'object.c', 'op.c',
  'pool.c', 'scope.c', 'shape.c', 'target.c', 'tensor.c', 'text.c', 'thread.c', 'value.c', 'variable.c',
)
