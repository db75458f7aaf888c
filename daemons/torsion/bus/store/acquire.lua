-- Takes the lease if it is free, or held by this same host: a lock file allows one server a host,
-- so that holder is dead. Returns the new epoch, or else the holder.
-- ARGV: this host, the lease's length in ms.
local lease, epochs = unpack(KEYS)
local holder = redis.call('GET', lease)
if holder and string.match(holder, '^(.*) ') ~= ARGV[1] then
  -- Redis stores the expiry as a time of day, perhaps by a clock that was hours ahead.
  if redis.call('PTTL', lease) > tonumber(ARGV[2]) then
    redis.call('PEXPIRE', lease, ARGV[2])
  end
  return holder
end
-- The epoch is never below the clock, so that nodes obey a server whose store was wiped or restored.
local seconds = tonumber(redis.call('TIME')[1])
local epoch = math.max(tonumber(redis.call('GET', epochs) or 0) + 1, seconds * 1000)
local text = string.format('%d', epoch)
redis.call('SET', epochs, text)
redis.call('SET', lease, ARGV[1] .. ' ' .. text, 'PX', ARGV[2])
return epoch
