-- Argo CD's health check for a Bundle. It needs none of Lua's optional libraries.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready, stalled = conditions.Ready, conditions.Stalled

-- Conditions of an older generation say nothing of this spec, good or bad.
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for Sheaf to see this generation" }
end
-- The objects are healthy, but they are not what git says.
if status.rolledBackTo ~= nil then
  return { status = "Degraded", message = "Rolled back: " .. ready.message }
end
-- The spec of an instance holds its inputs, whatever their names.
if obj.kind == "Bundle" and (obj.spec or {}).suspend or ready.status == "True" and ready.reason == "Suspended" then
  return { status = "Suspended", message = ready.message }
end
if stalled ~= nil and stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
end
if ready.reason == "Degraded" then
  return { status = "Degraded", message = ready.message }
end
if ready.status == "True" then
  return { status = "Healthy", message = ready.message }
end
return { status = "Progressing", message = ready.message }
