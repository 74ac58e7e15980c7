"""Echo, as a Python component for Portcullis."""


class Tools:
    def echo(self, text: str) -> str:
        return text
