-- A short cut for the commonest contention: exclusive waiters in line behind an
-- exclusive holder, with nothing expired, kept or revoked. It does what
-- requests.lua would, to the forms in entry.lua, index.lua and lock.lua. When it
-- meets anything else it has changed nothing, and returns nil.

local match = string.match
local SOLE = '9999999999:holdfast:1:sole '
local HOLDER = '^' .. SOLE .. '(%w+) (%d+) (%d+) (%d+) 0 active 0 exclusive 0 [^\n]*\n()'
local WAITER = '^w(%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d)((%w+) 0 (%d+) (%d+) 0 active %d+ (exclusive 0 ([^\n]+)\n.*))'

local function sortable(number) return sub('0000000000000000' .. number, -17) end

local function hand_off(key, queue, holder_ends)
  local line = call('ZRANGEBYLEX', queue, '[w', '(x', 'LIMIT', '0', '2')
  local _, text, id, joined, expires, description, channel = match(line[1] or '', WAITER)
  -- The keys' TTLs stay right only if the holder was not the last to end.
  if not id or tonumber(expires) < holder_ends then return nil end

  local left = call('PTTL', key)
  if left <= 0 then return nil end
  -- Removal comes first, because a full server accepts it and then all the rest.
  if line[2] then
    call('ZREM', queue, line[1], 'i' .. text, 'e' .. sortable(expires) .. text)
  else
    call('DEL', queue)
  end
  local given = next_token()
  call('SET', key, SOLE .. id .. ' ' .. given .. ' ' .. joined .. ' ' .. expires .. ' 0 active 0 ' .. description,
    'PX', digits(left))
  try('PUBLISH', channel, id .. ' ' .. joined .. ' ' .. given .. ' 0')
  return 1
end

-- Returns the milliseconds until the entry ahead ends.
local function line_up(key, queue, id, ttl, description)
  local place, _, _, _, ahead_ends = match(call('ZREVRANGEBYLEX', queue, '(x', '[w', 'LIMIT', '0', '1')[1] or '', WAITER)
  if not place or tonumber(ahead_ends) <= now then return nil end
  if tonumber(place) >= MAX_WAITERS and call('ZLEXCOUNT', queue, '[w', '(x') >= MAX_WAITERS then return nil end
  if call('ZLEXCOUNT', queue, '[i' .. id .. ' ', '(i' .. id .. '!') > 0 then return nil end

  local expires = digits(now + ttl * 1000)
  place = sortable(digits(place + 1))
  local text = id .. ' 0 ' .. stamp .. ' ' .. expires .. ' 0 active ' .. place .. ' ' .. description
  call('ZADD', queue, '0', 'i' .. text, '0', 'e' .. sortable(expires) .. text, '0', 'w' .. place .. text)
  local left = call('PTTL', key)
  if left > tonumber(ttl) then ttl = digits(left) else call('PEXPIRE', key, ttl) end
  call('PEXPIRE', queue, ttl)
  return math.ceil((ahead_ends - now) / 1000)
end

return function(key, queue, value, verb, id, ttl, description)
  if type(value) ~= 'string' or paused or queue == key or counter == key then return nil end
  local holder, given, joined, ends, owner = match(value, HOLDER)
  if not holder then return nil end
  if not now then read_clock() end
  ends = tonumber(ends)
  if ends <= now then return nil end

  if verb == 'release' then return holder == id and hand_off(key, queue, ends) end
  if holder == id or refusal or not match(description, '^exclusive 0 [^\n]') then return nil end
  local wake = line_up(key, queue, id, ttl, description)
  return wake and {'waiting', {'exclusive', 0, sub(value, owner), tonumber(given), now - joined, ends - now, 'active', math.max(given - joined, 0)}, stamp, wake}
end
