  price: {input: 0.5, output: 1.5, cache_read: 0.05, cache_write: 0.625}   # the last two default to input
