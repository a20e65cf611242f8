"""Describes a FastAPI app's routes, with their parameters and body fields, from its OpenAPI document."""

LIMITS = "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"


def alternatives(schema, document):
    """The forms that a value may take, apart from null."""
    if "$ref" in schema:
        return alternatives(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    if inner := schema.get("anyOf") or schema.get("oneOf"):
        return [form for each in inner for form in alternatives(each, document)]
    return [] if schema.get("type") == "null" else [schema]


def describe_input(name, schema, required, document):
    """A field of an object is named by its path, as in "body.near.lat", and "[]" stands for the items of a list."""
    facts = {"required": True} if required else {"default": schema.get("default")}
    described = {name: facts}
    tag = schema.get("discriminator", {}).get("propertyName")
    for form in alternatives(schema, document):
        facts |= {limit: form[limit] for limit in LIMITS if limit in form}
        if choices := schema.get("enum") or form.get("enum") or ("const" in form and [form["const"]]):
            facts["choices"] = choices
        path = name
        if tag is not None:
            path = f"{name}({tag}={form['properties'][tag]['const']})"
            described[path] = "alternative"
        if "items" in form:
            described |= describe_input(f"{path}[]", form["items"], False, document)
        for field, inner in form.get("properties", {}).items():
            described |= describe_input(f"{path}.{field}", inner, field in form.get("required", ()), document)
    return described


def describe_operation(operation, document):
    described = {f"answers {status}": "yes" for status in operation["responses"] if status.startswith("2")}
    for each in operation.get("parameters", ()):
        described |= describe_input(f"{each['in']} {each['name']}", each["schema"], each.get("required"), document)
    if body := operation.get("requestBody"):
        schema = body["content"]["application/json"]["schema"]
        described |= describe_input("body", schema, body.get("required"), document)
    return described


def describe_routes(app):
    document = app.openapi()
    return {
        f"{method.upper()} {path}": describe_operation(operation, document)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
