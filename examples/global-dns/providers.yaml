apiVersion: v1
kind: Namespace
metadata:
  name: cattle-global-data
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# A credential. Its key has the Secret's own name, and the annotation names the one provider that may use it.
apiVersion: v1
kind: Secret
metadata:
  name: route53-key
  namespace: cattle-global-data
  annotations:
    portico/dns-provider: route53
stringData:
  route53-key: replace-with-the-secret-access-key
---
# Publishes every Ingress and DNSEndpoint under example.com to Amazon Route 53.
apiVersion: management.cattle.io/v3
kind: GlobalDnsProvider
metadata:
  name: route53
  namespace: cattle-global-data
spec:
  rootDomain: example.com
  route53ProviderConfig:
    accessKey: REPLACEWITHTHEKEYID
    secretKey: cattle-global-data:route53-key
  members:
    - groupPrincipalName: platform
      accessType: owner
    - groupPrincipalName: developers
      accessType: read-only
---
apiVersion: v1
kind: Secret
metadata:
  name: cloudflare-token
  namespace: cattle-global-data
  annotations:
    portico/dns-provider: cloudflare
stringData:
  cloudflare-token: replace-with-an-api-token
---
# With no apiEmail, apiKey is an API token. This provider never deletes a record, and leaves one sub-domain alone.
apiVersion: management.cattle.io/v3
kind: GlobalDnsProvider
metadata:
  name: cloudflare
  namespace: cattle-global-data
spec:
  rootDomain: example.org
  cloudflareProviderConfig:
    apiKey: cattle-global-data:cloudflare-token
    proxySetting: false
    additionalOptions:
      policy: upsert-only
      excludeDomains[0]: internal.example.org
---
apiVersion: v1
kind: Secret
metadata:
  name: alidns-key
  namespace: cattle-global-data
  annotations:
    portico/dns-provider: alidns
stringData:
  alidns-key: replace-with-the-access-key-secret
---
apiVersion: management.cattle.io/v3
kind: GlobalDnsProvider
metadata:
  name: alidns
  namespace: cattle-global-data
spec:
  rootDomain: example.net
  alidnsProviderConfig:
    accessKey: REPLACEWITHTHEKEYID
    secretKey: cattle-global-data:alidns-key
