-- Draws tokens from the bucket under each key, or from none. ARGV has each one's rate, burst and cost.
-- It returns nothing, or the position of the bucket with the longest wait, and that wait in microseconds.
local year = 365 * 24 * 3600
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local levels, empty, longest = {}, 0, 0

for i, key in ipairs(KEYS) do
  local rate, burst, cost = tonumber(ARGV[3 * i - 2]), tonumber(ARGV[3 * i - 1]), tonumber(ARGV[3 * i])
  local stored = redis.call('HMGET', key, 'tokens', 'at')
  levels[i] = burst
  if stored[1] then
    levels[i] = math.min(burst, stored[1] + math.max(now - stored[2], 0) / 1e6 * rate)
  end
  if levels[i] < cost then
    local wait = math.ceil(math.min((cost - levels[i]) / rate, year) * 1e6)
    if wait > longest then
      empty, longest = i, wait
    end
  end
end
if empty > 0 then
  return {empty, longest}
end

for i, key in ipairs(KEYS) do
  local rate, burst, cost = tonumber(ARGV[3 * i - 2]), tonumber(ARGV[3 * i - 1]), tonumber(ARGV[3 * i])
  redis.call('HSET', key, 'tokens', levels[i] - cost, 'at', now)
  -- A full bucket is the same as none.
  redis.call('PEXPIRE', key, math.ceil(math.min((burst - levels[i] + cost) / rate, year) * 1000))
end
return {}
