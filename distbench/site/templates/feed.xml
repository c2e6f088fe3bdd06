<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ feed_id }}</id>
  <title>distbench: faults in distributed training</title>
  <updated>{{ updated }}</updated>
  <author><name>distbench</name></author>
  <link rel="self" href="faults.xml"/>
  <link href="faults.html"/>
  {% for id, entry in entries %}
  <entry>
    <id>{{ id }}</id>
    <title type="text">{{ entry.span }}: {{ entry.title }}</title>
    <updated>{{ entry.updated }}</updated>
    <link href="faults.html#{{ entry.id }}"/>
    <content type="text">Introduced in: {{ entry.introduced }}. Fixed in: {{ entry.fixed }}. Machine: {{ entry.board.machine }}.
{% for each in entry.affected %}
{{ each.case }} on {{ each.stack }}, {{ each.verdict }}: {{ each.cause }}
{% endfor %}
    </content>
  </entry>
  {% endfor %}
</feed>
