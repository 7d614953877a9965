"""A gym's own code, which knows nothing of the tests."""

import datetime
import enum
import sqlite3
import uuid

SCHEMA = """
CREATE TABLE members (id TEXT PRIMARY KEY, name TEXT, email TEXT, plan TEXT, since TEXT);
CREATE TABLE bookings (id TEXT PRIMARY KEY, member_id TEXT, class TEXT, day TEXT, created TEXT);
CREATE TABLE guests (id TEXT PRIMARY KEY, booking_id TEXT REFERENCES bookings, name TEXT);
CREATE TABLE tickets (id INTEGER PRIMARY KEY, member_id TEXT, summary TEXT, created TEXT);
INSERT INTO members VALUES
    ('m1', 'Ana Silva', 'ana@example.com', 'monthly', '2025-03-01'),
    ('m2', 'Bo Lund', 'bo@example.com', 'annual', '2024-09-15');
"""


class Plan(enum.Enum):
    MONTHLY = "monthly"
    ANNUAL = "annual"


PRICES = {Plan.MONTHLY: 49, Plan.ANNUAL: 490}


def new_database():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA foreign_keys = ON")
    database.executescript(SCHEMA)
    return database


class Gym:
    def __init__(self, database):
        self.database = database

    def find_member(self, email: str) -> dict:
        """Look a member up by their email address."""
        found = self.database.execute("SELECT * FROM members WHERE email = ?", [email]).fetchone()
        if found is None:
            raise LookupError(f"No member has the address {email}.")
        return dict(found)

    def change_plan(self, member_id: str, plan: Plan, start: datetime.date) -> dict:
        """Move a member to another plan.

        Args:
            start: The first day on the new plan.
        """
        update = "UPDATE members SET plan = ?, since = ? WHERE id = ?"
        self.database.execute(update, [plan.value, start.isoformat(), member_id])
        return {"plan": plan.value, "price": PRICES[plan]}

    async def book_class(self, member_id: str, name: str, day: datetime.date) -> dict:
        """Book a place in a class.

        Args:
            name: yoga or spinning.
        """
        row = [str(uuid.uuid4()), member_id, name.lower(), day.isoformat()]
        self.database.execute("INSERT INTO bookings VALUES (?, ?, ?, ?, datetime('now'))", row)
        return {"id": row[0]}

    def add_guest(self, booking_id: uuid.UUID, name: str) -> str:
        """Let a guest join a booking."""
        row = [str(uuid.uuid4()), str(booking_id), name]
        self.database.execute("INSERT INTO guests VALUES (?, ?, ?)", row)
        return "The guest is on the list."

    def open_ticket(self, member_id: str, summary: str) -> int:
        """Pass a complaint on to the staff, and return its number."""
        insert = "INSERT INTO tickets VALUES (NULL, ?, ?, datetime('now'))"
        return self.database.execute(insert, [member_id, summary]).lastrowid

    def dump(self):
        tables = ("members", "bookings", "guests", "tickets")
        return {name: self.database.execute(f"SELECT * FROM {name}").fetchall() for name in tables}

    def close(self):
        self.database.close()
