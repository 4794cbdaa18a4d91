# Every number is an f16, and every operation rounds to one.
x = [3, 4, 12]
print x / sqrt(sum(x * x))

# 2048 + 1 is a tie, which goes to the even neighbour.
print [2046, 2048] + 1

# Sums are kept in f32, so this one does not stall at 2048.
ones = range(5000) * 0 + 1
print sum(ones)
