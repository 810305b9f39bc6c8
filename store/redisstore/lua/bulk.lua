-- A first pass over a large batch, which serves its plain releases and takes with
-- commands that cover many keys. The requests overlap in time, so any order among
-- them is right. It fills in their replies, and returns whether that was all.

local find = string.find
local release_keys, release_ids, release_places, releases = {}, {}, {}, 0
local take_keys, take_queues, take_args, take_places, takes = {}, {}, {}, {}, 0
local n, k, a = 0, 2, 3
while ARGV[a] do
  local verb = ARGV[a]
  n = n + 1
  if verb == 'release' then
    releases = releases + 1
    release_keys[releases], release_ids[releases], release_places[releases] = KEYS[k], ARGV[a + 1], n
    k, a = k + 2, a + 2
  elseif verb == 'take' then
    takes = takes + 1
    take_keys[takes], take_queues[takes], take_args[takes], take_places[takes] = KEYS[k], KEYS[k + 1], a, n
    k, a = k + 2, a + 4
  elseif verb == 'extend' then
    k, a = k + 2, a + 3
  else
    k, a = k + 3, a + 6
  end
end

local served = 0
local values = releases > 0 and try('MGET', unpack(release_keys))
if values and not values.err then
  local held, seen, id_at = 0, {}, #PLAIN + 1
  for i = 1, releases do
    local key, value = release_keys[i], values[i]
    if value and not seen[key] and find(value, PLAIN, 1, true) == 1 and find(value, release_ids[i], id_at, true) == id_at then
      held, seen[key] = held + 1, true
      release_keys[held], release_places[held] = key, release_places[i]
    end
  end
  if held > 0 and type(try('DEL', unpack(release_keys, 1, held))) == 'number' then
    for i = 1, held do replies[release_places[i]] = 1 end
    served = held
  end
end

if takes > 0 and not refusal and try('EXISTS', unpack(take_queues)) == 0 then
  local middle = ' ' .. stamp .. ' 0 0 active 0 '
  for i = 1, takes do
    a = take_args[i]
    local entry = PLAIN .. ARGV[a + 1] .. ' ' .. digits(token + 1) .. middle .. ARGV[a + 3]
    local set = try('SET', take_keys[i], entry, 'NX', 'PX', ARGV[a + 2])
    if set and set.ok then
      token, served = token + 1, served + 1
      replies[take_places[i]] = token
    end
  end
end
return served == n
