"""A profile as JSON, and the schema of that JSON."""

import json

from npuscope.profile import Profile


def profile_json(profile: Profile) -> str:
    return profile.model_dump_json(indent=2) + "\n"


def profile_schema() -> str:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(draft | Profile.model_json_schema(mode="serialization"), indent=2) + "\n"
