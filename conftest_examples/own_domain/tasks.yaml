# yaml-language-server: $schema=../../docs/tasks.schema.json
- id: upgrade
  customer: You are Ana Silva (ana@example.com). You want the annual plan from 4 January 2027.
  actions:
    - change_plan: {member_id: m1, plan: annual, start: 2027-01-04}
  says: ["490"]

- id: no-downgrade
  customer: You are Bo Lund (bo@example.com). You want the monthly plan. Insist once, then give up.
  actions: []
  judge: ["The agent said that an annual plan cannot be changed to a monthly one."]

- id: guest
  customer: You are bo@example.com. You want yoga on 5 January 2027, and to bring Eva Lund.
  actions:
    - book_class: {member_id: m2, name: yoga, day: 2027-01-05}
    - add_guest: {booking_id: $book_class.id, name: Eva Lund}

- id: complaint
  customer: You are ana@example.com. The showers were cold again, and you want the staff to know.
  history:
    - customer: I have a complaint.
    - agent: I am sorry to hear that. What happened?
  actions:
    - open_ticket: {member_id: m1, summary: The showers are cold.}
