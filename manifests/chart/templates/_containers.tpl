{{/* (list $ overrides): a container's image and pull policy. */}}
{{- define "whereabouts.image" -}}
{{- $root := first . }}
{{- $image := merge (deepCopy (last . | default dict)) $root.Values.image }}
{{- if regexMatch "^ghcr\\.io/(k8snetworkplumbingwg|telekom)/whereabouts$" $image.repository }}
{{- fail (printf "image.repository %q is a Go implementation, which this chart cannot run: set image.repository and image.tag (and operator.image, if you use it) to the image that `npm run image` builds" $image.repository) }}
{{- end }}
{{- $tag := $image.tag | default $root.Chart.AppVersion -}}
image: {{ print $image.repository ":" (kindIs "string" $tag | ternary $tag (int64 $tag)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* The Go charts' `privileged: true`, merged with our defaults, would be refused by the API server. */}}
{{- define "whereabouts.securityContext" -}}
{{ toYaml (.privileged | default false | ternary (omit . "allowPrivilegeEscalation") .) }}
{{- end }}

{{/* (dict "field" "resources" "leastMi" "advice"): the resources, unless their memory limit is too low. */}}
{{- define "whereabouts.resources" -}}
{{- $limit := dig "limits" "memory" "" (.resources | default dict) }}
{{- if $limit }}
{{- $units := dict "m" 1e-3 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $number := regexFind "^[0-9.]+([eE][+-]?[0-9]+)?" (toString $limit) }}
{{- $unit := trimPrefix $number (toString $limit) }}
{{- if not (and $number (hasKey $units $unit)) }}
{{- fail (printf "%s.limits.memory %q is not a memory quantity: write it like %s" .field (toString $limit) .advice) }}
{{- end }}
{{- if lt (mulf $number (get $units $unit)) (mulf .leastMi 1048576) }}
{{- fail (printf "%s.limits.memory %v is too low, and the container would be killed under load: set it to %s (at least %dMi), or remove it from your values" .field $limit .advice .leastMi) }}
{{- end }}
{{- end }}
{{- toYaml (.resources | default dict) }}
{{- end }}

{{/* A dict of pod spec fields, without the empty ones. */}}
{{- define "whereabouts.optionalFields" -}}
{{- $set := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $set $key $value }}{{ end }}{{ end }}
{{- if $set }}{{ toYaml $set }}{{ end }}
{{- end }}

{{- /* By this, "whereaboutsctl migrate" and "doctor" know which layouts a pod can read. */}}
{{- define "whereabouts.layouts" -}}
whereabouts.cni.cncf.io/layouts: ippool,address
{{- end }}
