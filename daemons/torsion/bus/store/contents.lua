-- Reads the first lines of some traces, and those of some blobs that are small and have one use.
-- KEYS: the blobs, their uses, then the traces. ARGV: the most lines, the most bytes, then hashes.
local traces, blobs = {}, {}
for position = 3, #KEYS do
  traces[#traces + 1] = redis.call('LRANGE', KEYS[position], 0, ARGV[1] - 1)
end
for position = 3, #ARGV do
  local digest = ARGV[position]
  if redis.call('HGET', KEYS[2], digest) == '1'
    and redis.call('HSTRLEN', KEYS[1], digest) <= tonumber(ARGV[2]) then
    blobs[#blobs + 1] = redis.call('HGET', KEYS[1], digest)
  end
end
return { traces, blobs }
