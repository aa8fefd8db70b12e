domain: shop.example.com
