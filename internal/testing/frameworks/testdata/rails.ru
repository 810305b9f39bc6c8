# frozen_string_literal: true

require 'logger'
require 'action_controller/railtie'

class Shop < Rails::Application
  config.load_defaults 6.1
  config.root = ENV.fetch('DATA')
  config.eager_load = true
  config.cache_classes = true
  config.secret_key_base = 'test'
  config.hosts.clear
  config.action_controller.default_protect_from_forgery = false
  config.logger = Logger.new(nil)
  routes.append do
    post '/redeem', to: 'coupons#redeem'
    post '/coupons/:code', to: 'coupons#redeem'
    post '/order', to: 'coupons#order'
    post '/spend', to: 'coupons#spend'
  end
end

class CouponsController < ActionController::Base
  def redeem = render(plain: "saw #{params[:code]}")

  def order = render(plain: "saw #{params[:order][:code]}")

  def spend
    record = File.join(ENV.fetch('DATA'), params[:code])
    return render(plain: 'used') if File.exist?(record)

    sleep 0.3
    File.write(record, '')
    render plain: 'redeemed'
  end
end

run Shop.initialize!
