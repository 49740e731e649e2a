"""The `Schema` facade: from annotations to a spec, and from the spec to the layers below."""
