blueprint:
  name: Hivegate alert notification
  description: Tell someone when a Hivegate gateway raises an alert. Alerts from replayed captures are ignored.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
  input:
    alerts:
      name: Gateways
      description: The Alert entity of each gateway.
      selector:
        entity:
          multiple: true
          filter:
            integration: mqtt
            domain: event
    minimum_severity:
      name: Minimum severity
      description: A test alert always passes.
      default: "2"
      selector:
        select:
          options:
            - {value: "1", label: "High: floods, password guessing and malware on your own devices"}
            - {value: "2", label: "Medium: also scans by your own devices, and attacks from outside"}
            - {value: "3", label: "Low: also scans from outside"}
            - {value: "4", label: "Info: also the daily summary of unanswered scans"}
    notify:
      name: Actions
      description: What to do. The variables `title` and `message` hold the text, and `url` the incident's page, if any.
      default:
        - action: persistent_notification.create
          data:
            title: "{{ title }}"
            message: "{{ message }}"
      selector:
        action:

mode: queued
max: 100

triggers:
  - trigger: state
    entity_id: !input alerts

variables:
  minimum_severity: !input minimum_severity

conditions:
  # The entity gets its last event back after a restart or a lost connection, and MQTT may deliver an alert twice.
  - condition: template
    value_template: >-
      {% set old, new = trigger.from_state, trigger.to_state %}
      {{ old is not none and new is not none and old.state != 'unavailable'
         and 'id' in new.attributes and new.attributes.id != old.attributes.get('id')
         and not new.attributes.replayed
         and (new.attributes.event_type == 'test' or new.attributes.severity <= minimum_severity | int) }}

actions:
  - variables:
      title: "Hivegate {{ trigger.to_state.attributes.gateway }}: {{ trigger.to_state.attributes.signature }}"
      url: "{{ trigger.to_state.attributes.get('url') or '' }}"
      # Devices choose their own names and the names that they look up, and notifications render Markdown, HTML and
      # links. So markup becomes "?", and a zero-width space after a dot or before a slash keeps a name from being a link.
      # The fixed start keeps the text from being read as a number, a list or a command to the phone.
      message: >-
        Alert: {{ trigger.to_state.attributes.summary
           | regex_replace('[^\\w .,;:()%/+\\x27-]', '?')
           | regex_replace('(?<=\\.)(?=[^\\W\\d])|(?<=:)(?=/)', '\u200b') }}
  - sequence: !input notify
