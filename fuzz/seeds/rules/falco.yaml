- {list: inner, items: [admin, "a b"]}
- {list: people, items: [inner]}
- {macro: done, condition: "jevt.value[/stage] in (ResponseComplete)"}
- rule: R
  desc: d
  condition: done and not ka.user.name in (people) or len(ka.req.pod.containers.image[0]) > 0
  output: by %ka.user.name %10ka.uri.param[limit] %toupper(ka.verb) %ka.user.groups %jevt.obj
  priority: INFO
  source: k8s_audit
  exceptions:
    - {name: e, fields: [ka.verb, ka.uri], comps: [in, glob], values: [[[get], "/api/*"]]}
    - {name: f, fields: ka.target.name, values: [people]}
- {rule: R, condition: and ka.verb exists, tags: [t], override: {condition: append, tags: replace}}
- {list: people, items: [x], append: true}
