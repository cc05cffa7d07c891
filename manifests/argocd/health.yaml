# Health checks for Argo CD, as a patch of its ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --type=merge --patch-file=manifests/argocd/health.yaml
data:
  resource.customizations.health.monitoring.coreos.com_Prometheus: &check |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end

    local ready, stalled = conditions.Ready, conditions.Stalled
    if ready == nil then
      return {status = "Progressing", message = "narthex has yet to report on the latest change"}
    end
    local health = "Progressing"
    if stalled ~= nil and stalled.status == "True" then
      health = "Degraded"
    elseif obj.status.paused then
      health = "Suspended"
    elseif ready.status == "True" then
      health = "Healthy"
    end
    return {status = health, message = ready.message or ""}
  resource.customizations.health.monitoring.coreos.com_PrometheusAgent: *check
  resource.customizations.health.monitoring.coreos.com_Alertmanager: *check
  resource.customizations.health.monitoring.coreos.com_ThanosRuler: *check
  resource.customizations.health.monitoring.coreos.com_ServiceMonitor: *check
  resource.customizations.health.monitoring.coreos.com_PodMonitor: *check
  resource.customizations.health.monitoring.coreos.com_Probe: *check
  resource.customizations.health.monitoring.coreos.com_ScrapeConfig: *check
  resource.customizations.health.monitoring.coreos.com_PrometheusRule: *check
  resource.customizations.health.monitoring.coreos.com_AlertmanagerConfig: *check
  resource.customizations.health.narthex.io_AlertOverride: *check
  resource.customizations.health.narthex.io_Silence: *check
