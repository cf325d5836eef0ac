"""Reading face."""

DEGRADATIONS: dict[str, str] = {
    f"face_{kind}": f"trimodal.media.face.degradations:{kind.capitalize()}"
    for kind in ("occluded", "dark", "small", "compressed", "dropped")
}
