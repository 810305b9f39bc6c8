-- One member's part in a quorum lock. The lock key has at most one entry:
--
--   MARK format id ticket token joined expires keep state \n owner
--
-- A claim has no token and is short-lived. It is then confirmed as held, and can
-- become revoked or released. Times are milliseconds on this server's clock.
--
-- KEYS: the token counter, then the lock key; for inspect, any number of them.
-- ARGV: a verb, then the arguments of the function with that name.
--
-- The reply has {state, mine, ticket, token, age, left, keep left, owner} for each
-- lock key. The state can also be free, foreign (with the key's type for an owner)
-- or, for inspect, unreadable.

local call, format = redis.call, string.format
local counter, key = KEYS[1], KEYS[2]

-- Deadline-style locks take the number for a time far ahead.
local MARK, FORMAT = '9999999999:holdfast-quorum:', 1

local time = call('TIME')
local microseconds = time[1] * 1000000 + time[2]
local now = math.floor(microseconds / 1000)

-- Lua's own conversion would keep only 14 digits.
local function digits(n) return format('%.0f', n) end

local function read(from)
  local kind = call('TYPE', from).ok
  if kind == 'none' then return {state = 'free'} end
  local value = kind == 'string' and call('GET', from) or ''
  if string.sub(value, 1, #MARK) ~= MARK then return {state = 'foreign', owner = kind, left = call('PTTL', from)} end

  local version = tonumber(string.match(value, '^%d+', #MARK + 1)) or 0
  if version > FORMAT then error('HOLDFAST-NEWER', 0) end
  local id, ticket, token, joined, expires, keep, state, owner =
    string.match(value, '^%d+ (%w+) (%d+) (%d+) (%d+) (%d+) (%d+) (%a+)\n(.*)$', #MARK + 1)
  if not id or (token == '0' and state ~= 'claimed') then error('HOLDFAST-DAMAGED ' .. from, 0) end
  return {
    id = id, ticket = tonumber(ticket), token = tonumber(token), joined = tonumber(joined),
    expires = tonumber(expires), keep = tonumber(keep), state = state, owner = owner,
  }
end

local function write(e)
  local ends = math.max(e.expires, e.keep)
  if ends <= now then return call('DEL', key) end
  local value = format('%s%d %s %.0f %.0f %.0f %.0f %.0f %s\n', MARK, FORMAT,
    e.id, e.ticket, e.token, e.joined, e.expires, e.keep, e.state) .. e.owner
  -- A full server refuses a script's first write only if that needs memory.
  call('PEXPIREAT', key, digits(ends))
  call('SET', key, value)
  call('PEXPIREAT', key, digits(ends))
end

local function describe(e, id)
  local left = e.id and math.max(e.expires, e.keep, now + 1) - now or math.max(e.left or 0, 0)
  return {
    e.state, e.id and e.id == id and 1 or 0, e.ticket or 0, e.token or 0,
    math.max(now - (e.joined or now), 0), left, math.max((e.keep or 0) - now, 0), e.owner or '',
  }
end

-- It rounds up, since now was rounded down.
local function after(milliseconds) return milliseconds == '0' and 0 or now + 1 + milliseconds end

local function last_ticket() return tonumber(call('GET', counter)) or 0 end

local function raise_counter(token)
  if token > last_ticket() then call('SET', counter, digits(token)) end
end

local verbs = {}

-- The ticket is above every token that this server has seen, and tells this
-- attempt from every other. An entry that has a token keeps it, and its expiry,
-- because this may be a request that arrives late. The ticket's remainder is the
-- member's place in the client's list, so no two members give an id the same one.
function verbs.claim(e, id, ttl, owner, restart_wait, place, members)
  if e.state ~= 'free' and e.id ~= id then return describe(e, id) end
  if restart_wait ~= '0' then
    local left = restart_wait - string.match(call('INFO', 'server'), 'uptime_in_seconds:(%d+)')
    if left > 0 then error('HOLDFAST-RESTARTED ' .. left, 0) end
  end
  if e.state == 'free' then e = {id = id, token = 0, joined = now, expires = 0, keep = 0, state = 'claimed', owner = owner} end
  e.ticket = math.max(last_ticket() + 1, microseconds)
  e.ticket = e.ticket + (place - e.ticket) % members
  call('SET', counter, digits(e.ticket))
  if e.state == 'claimed' then e.expires = math.max(e.expires, after(ttl)) end
  write(e)
  return describe(e, id)
end

function verbs.confirm(e, id, ticket, token, ttl)
  if e.id == id and e.ticket == tonumber(ticket) and (e.state == 'claimed' or e.state == 'held') then
    e.expires = e.state == 'held' and math.max(e.expires, after(ttl)) or after(ttl)
    e.state, e.token = 'held', tonumber(token)
    write(e)
    raise_counter(e.token)
  end
  return describe(e, id)
end

function verbs.withdraw(e, id, ticket)
  if e.id == id and e.ticket == tonumber(ticket) and e.state == 'claimed' then call('DEL', key) end
  return describe(e, id)
end

-- Takes on an entry that a majority has just said it holds. A rival's claim can
-- go, since it could not reach a majority. The id's own entry goes only if it still
-- has the stray token that the client saw, and its times are never shortened,
-- because this may arrive after a later attempt has succeeded.
function verbs.adopt(e, id, token, age, ttl, keep, owner, stray)
  local own = e.id == id and e.state == 'held' and e.token == tonumber(stray)
  if own or e.state == 'free' or e.state == 'claimed' then
    e = {
      id = id, ticket = 0, token = tonumber(token), joined = now - age, state = 'held', owner = owner,
      expires = math.max(own and e.expires or 0, after(ttl)), keep = math.max(own and e.keep or 0, after(keep)),
    }
    raise_counter(e.token)
    write(e)
  end
  return describe(e, id)
end

function verbs.renew(e, id, ttl, keep)
  if e.id == id and e.state == 'held' then
    e.expires, e.keep = math.max(e.expires, after(ttl)), math.max(e.keep, after(keep))
    write(e)
  end
  return describe(e, id)
end

-- The verbs below describe the key as it was.

function verbs.leave(e, id, drop_keep)
  local before = describe(e, id)
  if e.id == id and e.state ~= 'released' then
    e.state, e.expires, e.keep = 'released', 0, drop_keep == '1' and 0 or e.keep
    write(e)
  end
  return before
end

verbs['break'] = function(e, token, at_once, force)
  local before = describe(e)
  if e.state == 'foreign' and force == '1' and token == '0' then
    call('DEL', key)
  elseif e.id and e.token > 0 and (token == '0' or e.token == tonumber(token)) then
    e.state, e.expires, e.keep = 'revoked', at_once == '1' and 0 or e.expires, 0
    write(e)
  end
  return before
end

if ARGV[1] ~= 'inspect' then
  local ok, reply = pcall(function() return verbs[ARGV[1]](read(key), unpack(ARGV, 2)) end)
  return ok and {reply} or type(reply) == 'table' and reply or {err = reply}
end
local replies = {}
for i = 2, #KEYS do
  local readable, e = pcall(read, KEYS[i])
  replies[i - 1] = describe(readable and e or {state = 'unreadable'})
end
return replies
