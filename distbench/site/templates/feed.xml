<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ feed_id }}</id>
  <title>distbench: faults in distributed training</title>
  <updated>{{ updated }}</updated>
  <author><name>distbench</name></author>
  <link rel="self" href="faults.xml"/>
  <link href="faults.html"/>
  {% for id, fault in entries %}
  <entry>
    <id>{{ id }}</id>
    <title type="text">{{ fault.range }}: {{ fault.title }}</title>
    <updated>{{ fault.updated }}</updated>
    <link href="{{ addresses.fault_page(fault.id) }}"/>
    <content type="text">Introduced in: {{ fault.main_spans[0].introduced }}. Status: {{ fault.outlook }}. Machines: {{ fault.machines | join(", ") }}.
{% if fault.workaround %}
Workaround: {{ fault.workaround }}
{% endif %}
{% for each in fault.affected %}
{{ each.case }} on {{ each.stack }}, {{ each.verdict }}: {{ each.cause }}
{% endfor %}
    </content>
  </entry>
  {% endfor %}
</feed>
