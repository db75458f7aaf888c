-- Makes one atomic write, if the caller still holds the lease.
-- ARGV: the holder, then commands, each preceded by its word count.
-- Redis does not roll back, so nothing after the check of the lease may fail.
local lease, blobs, blob_uses, history_costs, history_bytes = unpack(KEYS)
if redis.call('GET', lease) ~= ARGV[1] then
  return 0
end

local helpers = {}

-- Publishes an order without replicating it, since a replica has no use for it.
function helpers.PUBLISH(channel, order)
  redis.set_repl(redis.REPL_NONE)
  redis.call('PUBLISH', channel, order)
  redis.set_repl(redis.REPL_ALL)
end

-- A blob is stored while anything uses it.
function helpers.USE(digest, change, data)
  local uses = redis.call('HINCRBY', blob_uses, digest, change)
  if uses <= 0 then
    redis.call('HDEL', blob_uses, digest)
    redis.call('HDEL', blobs, digest)
  elseif uses == tonumber(change) then
    redis.call('HSET', blobs, digest, data)
  end
end

function helpers.UNLESS(key, ...)
  if redis.call('EXISTS', key) == 0 then
    redis.call(...)
  end
end

function helpers.TRACE(trace, most, ...)
  if redis.call('RPUSH', trace, ...) > tonumber(most) then
    redis.call('LTRIM', trace, '-' .. most, -1)
  end
end

-- A blob that jobs share is shared out among them. No use changes after the first CHARGE.
local shares = {}
local function share_of(digest)
  if not shares[digest] then
    local uses = tonumber(redis.call('HGET', blob_uses, digest) or 1)
    shares[digest] = math.ceil(redis.call('HSTRLEN', blobs, digest) / uses)
  end
  return shares[digest]
end

-- Counts a job against the history's budget. `members` is empty if the job has none.
local charged = 0
function helpers.CHARGE(job, record_bytes, members, trace, ...)
  local cost = record_bytes + (redis.call('MEMORY', 'USAGE', trace) or 0)
  if members ~= '' then
    cost = cost + (redis.call('MEMORY', 'USAGE', members) or 0)
  end
  for _, digest in ipairs({ ... }) do
    cost = cost + share_of(digest)
  end
  redis.call('HSET', history_costs, job, cost)
  charged = charged + cost
end

function helpers.REFUND(...)
  local total = 0
  for _, cost in ipairs(redis.call('HMGET', history_costs, ...)) do
    total = total + (cost or 0)
  end
  redis.call('DECRBY', history_bytes, string.format('%d', total))
  redis.call('HDEL', history_costs, ...)
end

local position = 2
while position <= #ARGV do
  local first, last = position + 1, position + tonumber(ARGV[position])
  if helpers[ARGV[first]] then
    helpers[ARGV[first]](unpack(ARGV, first + 1, last))
  else
    redis.call(unpack(ARGV, first, last))
  end
  position = last + 1
end
if charged > 0 then
  redis.call('INCRBY', history_bytes, string.format('%d', charged))
end
return 1
