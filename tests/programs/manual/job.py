import zlib


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


print(fib(20), len(zlib.compress(bytes(100000))))
