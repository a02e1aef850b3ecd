title: get
name: get
detection: {s: {verb: get}, condition: s}
---
title: burst
correlation: {type: event_count, rules: [get], group-by: [user.username], timespan: 1m, condition: {gte: 3}}
